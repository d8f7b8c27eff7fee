#include "units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct unit {
    const char *name;
    double factor;
};

static double parse(const char *text, const struct unit *units)
{
    /* By itself, strtod would also take a sign, an exponent, hexadecimal and "nan". */
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);

    if (digits == 0 || end != text + digits)
        return -1;
    for (; units->name; units++)
        if (strcasecmp(units->name, end + strspn(end, " \t")) == 0)
            return number * units->factor;
    return -1;
}

double units_parse_number(const char *text)
{
    return parse(text, (const struct unit[]){{"", 1}, {0}});
}

double units_parse_bytes(const char *text)
{
    static const struct unit units[] = {
        {"B", 1}, {"kB", 0x1p10}, {"MB", 0x1p20}, {"GB", 0x1p30}, {0}};
    return round(parse(text, units));
}

double units_parse_usec(const char *text)
{
    static const struct unit units[] = {{"ms", 1e3},   {"s", 1e6},     {"m", 60e6}, {"min", 60e6},
                                        {"h", 3600e6}, {"d", 86400e6}, {0}};
    return round(parse(text, units));
}
