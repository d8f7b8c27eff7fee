/* The values that replies and records are made of. `null` always means "not known". */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Of every line on ckptd.sock. It changes only if a field goes or changes its meaning. */
#define API_PROTOCOL 1

/* Any bytes, or NULL. */
json_t *field_text(const char *bytes);

json_t *field_count(uint64_t value);
json_t *field_count_if(bool known, uint64_t value);
json_t *field_rounded_if(bool known, double value);

/* To three decimal places. */
json_t *field_share_if(bool known, double value);

struct field {
    const char *key;
    json_t *value;
};

json_t *object_from(const struct field *fields);

/* An object from pairs of a key and a value, which it takes over. */
#define OBJECT(...) object_from((const struct field[]){__VA_ARGS__, {NULL, NULL}})

/* Returns a new string, which ends in a newline. */
char *object_as_line(const json_t *object);
