/* How much of the waiting pacing would have removed, from a time in which ckptd only observed. */
#pragma once

#include <jansson.h>

struct gain {
    double least_usec, most_usec;
};

/* Start with zeros. */
struct forecast {
    double observed_usec, first_usec;
    double waited_usec;
    struct gain alone, with_module;
};

/* All the points come first. Records from under a policy count for nothing. */
void forecast_add_point(struct forecast *forecast, const json_t *point);
void forecast_add_stall(struct forecast *forecast, const json_t *stall);

/* A null if nothing was observed. */
json_t *forecast_figures(const struct forecast *forecast);

/* A new string. */
char *forecast_in_words(const json_t *figures);
