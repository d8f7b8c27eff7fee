#include "units.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cleanup.h"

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

#define DATE_BYTES 10

static struct figure as_calendar(double usec, struct tm *(*split)(const time_t *, struct tm *))
{
    struct figure figure = {""};
    time_t seconds = (time_t)(usec / 1e6);
    struct tm parts;

    if (split(&seconds, &parts))
        strftime(figure.text, sizeof(figure.text), "%F %T", &parts);
    return figure;
}

struct figure as_time(double usec)
{
    return as_calendar(usec, localtime_r);
}

struct figure as_date(double usec)
{
    struct figure figure = as_time(usec);

    figure.text[DATE_BYTES] = '\0';
    return figure;
}

struct figure as_clock(double usec)
{
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "%s", as_time(usec).text + DATE_BYTES + 1);
    return figure;
}

struct figure as_utc(double usec)
{
    struct figure figure = as_calendar(usec, gmtime_r);
    size_t length = strlen(figure.text);

    figure.text[DATE_BYTES] = 'T';
    snprintf(figure.text + length, sizeof(figure.text) - length, ".%03uZ",
             (unsigned)((uint64_t)usec / 1000 % 1000));
    return figure;
}
