#include "client/tunectl/view/screen.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/tunectl/view/glyphs.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { DEFAULT_COLUMNS = 100, MIN_COLUMNS = 20, MAX_COLUMNS = 10000 };

int gt_screen_measure(FILE *file)
{
    const char *setting = getenv("COLUMNS");
    int64_t columns = 0;
    if (setting && gt_parse_int(setting, &columns) && columns >= MIN_COLUMNS)
        return columns > MAX_COLUMNS ? MAX_COLUMNS : (int)columns;
    struct winsize size = {0};
    if (ioctl(fileno(file), TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    return DEFAULT_COLUMNS;
}

gt_screen gt_screen_open(FILE *file)
{
    /* For mbrtowc and wcwidth: our text is UTF-8 whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    const char *kind = getenv("TERM");
    const char *no_colour = getenv("NO_COLOR");
    bool terminal = isatty(fileno(file)) && !(kind && strcmp(kind, "dumb") == 0);
    return (gt_screen){.file = file,
                       .columns = gt_screen_measure(file),
                       .terminal = terminal,
                       .colour = terminal && !(no_colour && *no_colour)};
}

static void put(const gt_screen *screen, gt_style style, const char *harmless, size_t length)
{
    static const char *const codes[] = {
        [GT_BOLD] = "1", [GT_DIM] = "2", [GT_GOOD] = "32", [GT_WARN] = "33", [GT_BAD] = "31"};
    bool styled = screen->colour && style != GT_PLAIN && length > 0;
    if (styled)
        fprintf(screen->file, "\033[%sm", codes[style]);
    fwrite(harmless, 1, length, screen->file);
    if (styled)
        fputs("\033[0m", screen->file);
}

void gt_write(const gt_screen *screen, gt_style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    char *harmless = gt_harmless(text);
    put(screen, style, harmless, strlen(harmless));
    free(harmless);
    free(text);
}

void gt_write_spaces(const gt_screen *screen, int count)
{
    if (count > 0)
        fprintf(screen->file, "%*s", count, "");
}

void gt_newline(const gt_screen *screen)
{
    fputc('\n', screen->file);
}

static void wrap_line(const gt_screen *screen, gt_style style, int indent, const char *line)
{
    int room = screen->columns - indent < MIN_COLUMNS ? MIN_COLUMNS : screen->columns - indent;
    char *harmless = gt_harmless(line);
    const char *rest = harmless;
    do {
        if (rest != harmless)
            gt_write_spaces(screen, indent);
        size_t length = gt_text_fit(rest, room);
        put(screen, style, rest, length);
        gt_newline(screen);
        rest += length;
        rest += strspn(rest, " ");
    } while (*rest);
    free(harmless);
}

static void wrap(const gt_screen *screen, gt_style style, int indent, char *text)
{
    char *rest = NULL;
    const char *line = strtok_r(text, "\r\n", &rest);
    wrap_line(screen, style, indent, line ? line : "");
    while (line && (line = strtok_r(NULL, "\r\n", &rest))) {
        gt_write_spaces(screen, indent);
        wrap_line(screen, style, indent, line);
    }
}

void gt_write_wrapped(const gt_screen *screen, gt_style style, int indent, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    wrap(screen, style, indent, text);
    free(text);
}

void gt_write_entry(const gt_screen *screen, int indent, const char *label, const char *format, ...)
{
    int gap = indent - gt_text_width(label);
    gt_write(screen, GT_BOLD, "%s", label);
    if (gap < 1)
        gt_newline(screen);
    gt_write_spaces(screen, gap < 1 ? indent : gap);
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    wrap(screen, GT_PLAIN, indent, text);
    free(text);
}

void gt_complain(const gt_screen *screen, gt_style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    gt_screen unbounded = *screen;
    unbounded.columns = MAX_COLUMNS;
    gt_write(screen, style, "tunectl: ");
    wrap(&unbounded, GT_PLAIN, (int)strlen("tunectl: "), text);
    free(text);
}
