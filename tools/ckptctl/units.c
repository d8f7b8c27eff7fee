#include "units.h"

#include <stdio.h>

#include "daemon/cleanup.h"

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

struct figure as_duration(double usec)
{
    if (usec < 999.5e3)
        return with_unit(usec / 1e3, usec > 0, "ms");
    return usec < 600e6 ? with_unit(usec / 1e6, 1, "s") : with_unit(usec / 60e6, 0, "min");
}
