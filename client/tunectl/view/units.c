#include "client/tunectl/view/units.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

/* Empty unless `subject` is a finite number. */
__attribute__((format(printf, 2, 3))) static gt_phrase phrase(double subject, const char *format,
                                                              ...)
{
    gt_phrase result = {""};
    va_list arguments;
    va_start(arguments, format);
    if (isfinite(subject))
        vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

gt_phrase gt_kernel_time(double microseconds)
{
    static const char *const units[] = {"µs", "ms", "s"};
    double value = microseconds;
    int unit = 0;
    for (; unit < 2 && value >= 999.95; unit++)
        value /= 1000;
    int decimals = value >= 99.995 ? 1 : value >= 9.9995 ? 2 : 3;
    return phrase(value, "%.*f %s", decimals, value, units[unit]);
}

gt_phrase gt_time_span(double seconds)
{
    if (seconds < 9.95)
        return phrase(seconds, "%.1fs", fmax(seconds, 0));
    double whole = round(seconds);
    if (whole < MINUTE)
        return phrase(whole, "%.0fs", whole);
    if (whole < HOUR)
        return phrase(whole, "%.0fm %02.0fs", floor(whole / MINUTE), fmod(whole, MINUTE));
    if (whole < DAY)
        return phrase(whole, "%.0fh %02.0fm", floor(whole / HOUR),
                      floor(fmod(whole, HOUR) / MINUTE));
    return phrase(whole, "%.0fd %.0fh", floor(whole / DAY), floor(fmod(whole, DAY) / HOUR));
}

gt_phrase gt_time_ago(double then, double now)
{
    double age = now - then;
    if (age < 5)
        return phrase(age, "just now");
    if (age < MINUTE)
        return phrase(age, "%.0fs ago", floor(age));
    if (age < HOUR)
        return phrase(age, "%.0fm ago", floor(age / MINUTE));
    if (age < 2 * DAY)
        return phrase(age, "%.0fh ago", floor(age / HOUR));
    return phrase(age, "%.0fd ago", floor(age / DAY));
}

gt_phrase gt_gain(double before_us, double after_us)
{
    double ratio = before_us / after_us;
    if (ratio >= 2)
        return phrase(ratio, "%.2fx", ratio);
    if (fabs(ratio - 1) < 0.0005)
        return phrase(ratio, "0.0%%");
    return phrase(ratio, "%+.1f%%", 100 * (ratio - 1));
}

gt_phrase gt_percent(double fraction)
{
    return phrase(fraction, "%.*f%%", fraction < 0.0995 ? 1 : 0, 100 * fraction);
}

gt_phrase gt_byte_size(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; unit < 4 && bytes >= 1024; unit++)
        bytes /= 1024;
    return phrase(bytes, "%.*f %s", unit > 0, bytes, units[unit]);
}

gt_phrase gt_plural(double count, const char *noun)
{
    return phrase(count, "%.0f %s%s", count, noun, count == 1 ? "" : "s");
}

gt_phrase gt_age(const cJSON *object, const char *name)
{
    struct tm then = {0};
    if (!strptime(gt_json_text(object, name, ""), "%Y-%m-%dT%H:%M:%S", &then))
        return (gt_phrase){""};
    return gt_time_ago((double)timegm(&then), (double)time(NULL));
}
