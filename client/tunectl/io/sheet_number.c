#include "client/tunectl/io/sheet_number.h"

#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

static const char digits[] = "0123456789";

typedef struct {
    char whole[GT_CSV_CELL_SIZE];
    const char *fraction;
    int fraction_length;
    long exponent;
} number;

static bool starts_group(const char *text, char mark)
{
    return mark && *text == mark && strspn(text + 1, digits) == 3;
}

/* The character between thousands, or 0. */
static char group_mark(const char *text, bool decimal_point)
{
    size_t lead = strspn(text, digits);
    char mark = text[lead];
    if (lead > 3 || text[0] == '0' || !strchr(",. '", mark) || !starts_group(text + lead, mark))
        return 0;
    const char *after = text + lead + 4;
    bool decimal = gt_lower(*after) == 'e' || (mark == '.' && decimal_point && !*after);
    return (char)(decimal ? 0 : mark);
}

/* False if `text` is no number at all. */
static bool split(const char *text, char mark, number *parts)
{
    size_t lead = strspn(text, digits);
    gt_append(parts->whole, sizeof parts->whole, "%.*s", (int)lead, text);
    for (text += lead; starts_group(text, mark); text += 4)
        gt_append(parts->whole, sizeof parts->whole, "%.3s", text + 1);
    if ((*text == '.' || *text == ',') && *text != mark) {
        parts->fraction = ++text;
        parts->fraction_length = (int)strspn(text, digits);
        text += parts->fraction_length;
    }
    if (gt_lower(*text) == 'e' && text[1]) {
        char *end = NULL;
        parts->exponent = strtol(text + 1, &end, 10);
        text = end;
    }
    return lead > 0 && !*text;
}

/* 8,000 is eight thousand in one country and eight in the next. */
static bool is_ambiguous(const char *text, char mark, bool decimal_point)
{
    return !decimal_point && (mark == '.' || mark == ',') &&
           strcmp(text + strspn(text, digits) + 1, "000") == 0;
}

bool gt_sheet_number(char cell[GT_CSV_CELL_SIZE], bool decimal_point, gt_error *error)
{
    /* A leading apostrophe is how a spreadsheet marks a number as text. */
    const char *text = cell + (*cell == '\'' || *cell == '+');
    char mark = group_mark(text, decimal_point);
    number parts = {.fraction = ""};
    if (!split(text, mark, &parts))
        return true;
    if (is_ambiguous(text, mark, decimal_point))
        return gt_fail(error, "'%s' could mean %s or %.*s; write it without '%c'", cell,
                       parts.whole, (int)strspn(text, digits), text, mark);
    if (parts.exponent > parts.fraction_length)
        return gt_fail(error, "'%s' may have been rounded; write out all its digits", cell);
    if (parts.exponent < 0 ||
        (long)strspn(parts.fraction + parts.exponent, "0") < parts.fraction_length - parts.exponent)
        return gt_fail(error, "'%s' is not a whole number", cell);
    gt_append(parts.whole, sizeof parts.whole, "%.*s", (int)parts.exponent, parts.fraction);
    gt_copy(cell, GT_CSV_CELL_SIZE, parts.whole);
    return true;
}
