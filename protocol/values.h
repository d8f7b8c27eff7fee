/* Reads the daemon's replies. A missing object or field reads as empty, or as zero. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

static inline const char *string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline bool is(const json_t *object, const char *key, const char *value)
{
    return strcmp(string_at(object, key), value) == 0;
}

static inline bool is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Is it there, and not null? */
static inline bool has(const json_t *object, const char *key)
{
    return json_object_get(object, key) && !json_is_null(json_object_get(object, key));
}
