#include "names.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/json.h"

/* Any user can start a cluster. Beyond this, the one that was found longest ago is forgotten. */
#define MAX_NAMES 1000

/* So that a number still fits. */
#define MAX_STEM_BYTES 50

static bool is_reserved(json_t *names, const char *name)
{
    const char *key;
    json_t *value;

    json_object_foreach (names, key, value)
        if (strcmp(json_string_value(value) ?: "", name) == 0)
            return true;
    return false;
}

/* It is valid UTF-8, so it reads back as it was stored. */
static void invent(json_t *names, const json_t *in_use, const char *directory,
                   char name[MAX_NAME_BYTES])
{
    CLEANUP(free_memory) char *stem = text_as_utf8(basename(directory));
    size_t length = strnlen(stem, MAX_STEM_BYTES);

    while ((stem[length] & 0xc0) == 0x80)
        length--;
    snprintf(name, MAX_NAME_BYTES, "%.*s", (int)length, stem);
    for (int number = 2; json_object_get(in_use, name) || is_reserved(names, name); number++)
        snprintf(name, MAX_NAME_BYTES, "%.*s-%d", (int)length, stem, number);
}

void names_choose(struct state_file *file, const json_t *in_use, const char *identity,
                  const char *data_directory, char name[MAX_NAME_BYTES])
{
    json_t *names = state_file_contents(file);
    CLEANUP(free_memory) char *key = text_as_utf8(identity);
    const char *known = json_string_value(json_object_get(names, key));

    if (known && *known && strlen(known) < MAX_NAME_BYTES) {
        snprintf(name, MAX_NAME_BYTES, "%s", known);
        if (json_object_get(in_use, name)) {
            invent(names, in_use, data_directory, name); /* for as long as both run */
            return;
        }
    } else {
        invent(names, in_use, data_directory, name);
    }

    json_object_del(names, key); /* so that it goes to the end */
    json_object_set_new(names, key, field_text(name));
    while (json_object_size(names) > MAX_NAMES)
        json_object_del(names, json_object_iter_key(json_object_iter(names)));
    state_file_changed(file, false);
}
