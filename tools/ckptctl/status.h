/* The status as text. */
#pragma once

#include <jansson.h>

/* Prints more rows for a cluster. */
typedef void status_addition(const json_t *cluster, void *context);

/* `add` may be NULL. */
void status_print(const json_t *status, status_addition *add, void *context);
