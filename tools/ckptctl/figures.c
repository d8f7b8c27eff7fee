#include "figures.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/cleanup.h"

static struct figure with_unit(double value, int decimals_below_ten, const char *unit)
{
    struct figure figure;
    snprintf(figure.text, sizeof(figure.text), "%.*f %s", value < 9.95 ? decimals_below_ten : 0,
             value, unit);
    return figure;
}

struct figure as_bytes(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t power = 0;

    for (; bytes >= 1000 && power < LENGTH(units) - 1; power++)
        bytes /= 1024;
    return with_unit(bytes, power > 0, units[power]);
}

struct figure as_requests(double count)
{
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "%.0f request%s", count,
             rint(count) == 1 ? "" : "s");
    return figure;
}

struct figure as_duration(double usec)
{
    if (usec < 999.5e3)
        return with_unit(usec / 1e3, usec > 0, "ms");
    if (usec < 600e6)
        return with_unit(usec / 1e6, 1, "s");
    return usec < 7200e6 ? with_unit(usec / 60e6, 0, "min") : with_unit(usec / 3600e6, 1, "h");
}

struct figure as_short_duration(double usec)
{
    struct figure figure = as_duration(usec);
    char *space = strchr(figure.text, ' ');

    memmove(space, space + 1, strlen(space));
    return figure;
}

/* A macro, so that the compiler can check each format. */
#define AS_CALENDAR(usec, format, split)                                                           \
    ({                                                                                             \
        struct figure figure_ = {""};                                                              \
        struct tm parts_;                                                                          \
        if (split(&(time_t){(time_t)((usec) / 1e6)}, &parts_))                                     \
            strftime(figure_.text, sizeof(figure_.text), format, &parts_);                         \
        figure_;                                                                                   \
    })

struct figure as_time(double usec)
{
    return AS_CALENDAR(usec, "%F %T", localtime_r);
}

struct figure as_date(double usec)
{
    return AS_CALENDAR(usec, "%F", localtime_r);
}

struct figure as_clock(double usec)
{
    return AS_CALENDAR(usec, "%T", localtime_r);
}

struct figure as_zone(double usec)
{
    return AS_CALENDAR(usec, "%Z (UTC%z)", localtime_r);
}

struct figure as_utc(double usec)
{
    struct figure figure = AS_CALENDAR(usec, "%FT%T", gmtime_r);
    size_t length = strlen(figure.text);

    snprintf(figure.text + length, sizeof(figure.text) - length, ".%03uZ",
             (unsigned)((uint64_t)usec / 1000 % 1000));
    return figure;
}
