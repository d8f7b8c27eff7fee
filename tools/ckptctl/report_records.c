#include "report_records.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* NOLINTNEXTLINE(misc-no-recursion): Jansson's parser bounds the depth. */
static json_t *collect_numbers(json_t *object, json_t *numbers)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        if (json_is_number(value))
            json_array_append(numbers, value);
        else if (json_is_object(value))
            collect_numbers(value, numbers);
    return numbers;
}

struct record *record_pack(json_t *object, json_t *forms)
{
    json_auto_t *numbers = collect_numbers(object, json_array());
    struct record *record =
        must(malloc(sizeof(*record) + json_array_size(numbers) * sizeof(record->numbers[0])));
    json_t *number;
    size_t i;

    json_array_foreach (numbers, i, number)
        if (json_is_integer(number)) {
            record->numbers[i].integer = json_integer_value(number);
            json_integer_set(number, (json_int_t)i);
        } else {
            record->numbers[i].real = json_real_value(number);
            json_real_set(number, (double)i);
        }

    CLEANUP(free_memory) char *text = must(json_dumps(object, JSON_COMPACT | JSON_ENCODE_ANY));
    if (!json_object_get(forms, text))
        json_object_set(forms, text, object);
    record->form = json_incref(json_object_get(forms, text));
    return record;
}

json_t *record_unpack(const struct record *record)
{
    json_t *object = json_deep_copy(record->form), *number;
    json_auto_t *numbers = collect_numbers(object, json_array());
    size_t i;

    json_array_foreach (numbers, i, number)
        if (json_is_integer(number))
            json_integer_set(number, record->numbers[i].integer);
        else
            json_real_set(number, record->numbers[i].real);
    return object;
}

double record_number(const struct record *record, const char *key)
{
    const json_t *index = json_object_get(record->form, key);

    return json_is_integer(index) ? (double)record->numbers[json_integer_value(index)].integer
           : json_is_real(index)  ? record->numbers[(size_t)json_real_value(index)].real
                                  : 0;
}

void records_add(struct records *records, struct record *record)
{
    records->at = grow(records->at, records->count, sizeof(struct record *));
    records->at[records->count++] = record;
}

json_t *records_latest(const struct records *records, size_t most)
{
    json_t *latest = json_array();

    for (size_t i = records->count - MIN(records->count, most); i < records->count; i++)
        json_array_append_new(latest, record_unpack(records->at[i]));
    return latest;
}

void records_release(struct records *records)
{
    free(records->at);
}

void records_free(struct records *records)
{
    for (size_t i = 0; i < records->count; i++) {
        json_decref(records->at[i]->form);
        free(records->at[i]);
    }
    records_release(records);
}
