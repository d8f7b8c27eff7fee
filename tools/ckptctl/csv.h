/* Records as CSV, with times in UTC. */
#pragma once

#include <jansson.h>

struct csv_column {
    const char *heading;
    const char *object, *key; /* the first may name an object within the record */
};

/* The start and the end come first. The columns end with an empty one. */
void csv_print(const json_t *records, const struct csv_column *columns);
