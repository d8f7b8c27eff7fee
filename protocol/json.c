#include "json.h"

#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

json_t *field_text(const char *bytes)
{
    if (!bytes)
        return json_null();
    CLEANUP(free_memory) char *utf8 = text_as_utf8(bytes);
    return json_string(utf8);
}

json_t *field_count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

json_t *field_count_if(bool known, uint64_t value)
{
    return known ? field_count(value) : json_null();
}

json_t *field_rounded_if(bool known, double value)
{
    return known ? json_integer(llround(value)) : json_null();
}

json_t *field_share_if(bool known, double value)
{
    return known && isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

json_t *object_from(const struct field *fields)
{
    json_t *object = json_object();
    for (; fields->key; fields++)
        json_object_set_new(object, fields->key, fields->value);
    return object;
}

char *object_as_line(const json_t *object)
{
    char *text = must(json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(6)));
    size_t length = strlen(text);

    text = must(realloc(text, length + 2));
    memcpy(text + length, "\n", 2);
    return text;
}
