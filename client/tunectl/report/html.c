#include "client/tunectl/report/html.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/view/glyphs.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* Keeps line ends, as a compiler's message has them. */
static void write_escaped(FILE *page, const char *text)
{
    char *copy = gt_format("%s", text);
    for (char *rest = copy; rest;) {
        char *line = gt_harmless(strsep(&rest, "\n"));
        for (const char *c = line; *c; c++) {
            if (strchr("&<>\"'", *c))
                fprintf(page, "&#%d;", *c);
            else
                fputc(*c, page);
        }
        fputs(rest ? "\n" : "", page);
        free(line);
    }
    free(copy);
}

void gt_html(FILE *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%' || *++at == '%') {
            fputc(*at, page);
        } else if (*at == 's') {
            write_escaped(page, va_arg(arguments, const char *));
        } else if (*at == 'd') {
            fprintf(page, "%d", va_arg(arguments, int));
        } else if (at[0] == '.' && at[1] && at[2] == 'f') {
            fprintf(page, "%.*f", at[1] - '0', va_arg(arguments, double));
            at += 2;
        } else {
            abort();
        }
    }
    va_end(arguments);
}

void gt_html_fields(FILE *page, const cJSON *fields)
{
    char *words = gt_fields_words(fields, NULL);
    write_escaped(page, words);
    free(words);
}

void gt_html_value(FILE *page, const cJSON *value)
{
    char *words = gt_value_words(value);
    write_escaped(page, words);
    free(words);
}

gt_phrase gt_grouped(double count)
{
    gt_phrase grouped = {""};
    char digits[24];
    snprintf(digits, sizeof digits, "%.0f", isfinite(count) ? count : 0);
    for (const char *digit = digits; *digit; digit++)
        gt_append(grouped.text, sizeof grouped.text, "%s%c",
                  digit > digits && strlen(digit) % 3 == 0 ? "," : "", *digit);
    return grouped;
}

gt_phrase gt_short_count(double count)
{
    gt_phrase words;
    bool in_kibi = count >= 1024 && fmod(count, 512) == 0;
    snprintf(words.text, sizeof words.text, in_kibi ? "%.15gK" : "%.0f",
             in_kibi ? count / 1024 : count);
    return words;
}

gt_phrase gt_minute(const cJSON *object, const char *name)
{
    gt_phrase minute = {""};
    gt_copy(minute.text, sizeof "2026-01-31 09:30", gt_json_text(object, name, ""));
    char *gap = strchr(minute.text, 'T');
    if (gap)
        *gap = ' ';
    return minute;
}
