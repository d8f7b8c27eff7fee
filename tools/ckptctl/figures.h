/* Figures for people. Each result lives until the end of the expression that made it. */
#pragma once

#include "protocol/values.h"

struct figure {
    char text[32];
};

/* In PostgreSQL's units, where a kB is 1024 bytes. */
struct figure as_bytes(double bytes);
struct figure as_duration(double usec);
struct figure as_requests(double count);

/* With no space, for a narrow column. */
struct figure as_short_duration(double usec);

/* Of microseconds since 1970, in local time: the date and the time, each alone, and the zone. */
struct figure as_time(double usec);
struct figure as_date(double usec);
struct figure as_clock(double usec);
struct figure as_zone(double usec);

/* ISO 8601, to the millisecond. */
struct figure as_utc(double usec);

#define BYTES_AT(object, key)    as_bytes(number_at(object, key)).text
#define DURATION_AT(object, key) as_duration(number_at(object, key)).text
