#include "client/tunectl/view/progress.h"

#include <math.h>
#include <stdlib.h>

#include "client/tunectl/view/glyphs.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

enum { MAX_BAR_WIDTH = 24 };

/* Writes as much as there is room for: a line that wrapped could not be redrawn. */
static void write_within(const gt_screen *screen, gt_style style, const char *text, int *room)
{
    if (*room < 2)
        return;
    char *harmless = gt_harmless(text);
    size_t length = gt_text_fit(harmless, *room);
    bool cut = harmless[length] != '\0';
    harmless[length] = '\0';
    gt_write(screen, style, "%s", harmless);
    *room = cut ? 0 : *room - gt_text_width(harmless);
    free(harmless);
}

static char *describe_time_left(double seconds)
{
    if (!isfinite(seconds))
        return gt_format("%s", "");
    if (seconds < 9.5)
        return gt_format("  %.0fs left", fmax(1, seconds));
    return gt_format("  %s left", gt_time_span(seconds).text);
}

void gt_progress_draw(const gt_screen *screen, const gt_progress *progress)
{
    if (!screen->terminal)
        return;
    /* Measured anew, because the window may have been resized. */
    int room = gt_screen_measure(screen->file) - 1;
    int bar_width = room / 4 < MAX_BAR_WIDTH ? room / 4 : MAX_BAR_WIDTH;
    double fraction = fmin(fmax(progress->fraction, 0), 1);
    int filled = (int)(fraction * bar_width);
    char *left = describe_time_left(progress->seconds_left);
    char *figures = gt_format("] %3d%%%s  ", (int)(100 * fraction), left);

    fputc('\r', screen->file);
    write_within(screen, GT_BOLD, progress->label, &room);
    write_within(screen, GT_PLAIN, " [", &room);
    for (int i = 0; i < bar_width; i++)
        write_within(screen, GT_PLAIN, i < filled ? "#" : ".", &room);
    write_within(screen, GT_PLAIN, figures, &room);
    write_within(screen, GT_DIM, progress->detail, &room);
    fputs("\033[K", screen->file);
    fflush(screen->file);
    free(figures);
    free(left);
}

void gt_progress_erase(const gt_screen *screen)
{
    if (!screen->terminal)
        return;
    fputs("\r\033[K", screen->file);
    fflush(screen->file);
}
