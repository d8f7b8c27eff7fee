#include "pauses.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "protocol/json.h"

#define ALL    "all"
#define PREFIX "cluster "

static char *key_of(const char *cluster)
{
    CLEANUP(free_memory) char *name = text_as_utf8(cluster ?: "");
    return format_message("%s%s", cluster ? PREFIX : ALL, name);
}

static uint64_t end_of(const json_t *pause)
{
    const json_t *until = json_object_get(pause, "until_usec");

    if (!pause)
        return 0;
    return json_is_integer(until) ? (uint64_t)MAX(json_integer_value(until), 1) : NO_END;
}

uint64_t pauses_end_usec(const struct state_file *file, const char *cluster)
{
    const json_t *pauses = state_file_contents(file);
    CLEANUP(free_memory) char *key = key_of(cluster);

    return MAX(end_of(json_object_get(pauses, ALL)), end_of(json_object_get(pauses, key)));
}

bool pauses_have(const struct state_file *file, const char *cluster)
{
    CLEANUP(free_memory) char *key = key_of(cluster);
    return json_object_get(state_file_contents(file), key);
}

json_t *pauses_list(const struct state_file *file)
{
    json_t *list = json_array(), *pause;
    const char *key;

    json_object_foreach (state_file_contents(file), key, pause) {
        bool is_of_one = strncmp(key, PREFIX, strlen(PREFIX)) == 0;
        if (is_of_one || strcmp(key, ALL) == 0)
            json_array_append_new(
                list,
                OBJECT({"cluster", field_text(is_of_one ? key + strlen(PREFIX) : NULL)},
                       {"until_usec", field_count_if(end_of(pause) != NO_END, end_of(pause))}));
    }
    return list;
}

json_t *pauses_status(const struct state_file *file)
{
    return OBJECT({"pauses", pauses_list(file)},
                  {"saved", json_boolean(state_file_is_saved(file))});
}

void pauses_add(struct state_file *file, const char *cluster, uint64_t until_usec)
{
    CLEANUP(free_memory) char *key = key_of(cluster);

    json_object_set_new(state_file_contents(file), key,
                        OBJECT({"until_usec", field_count_if(until_usec != NO_END, until_usec)}));
    state_file_changed(file, true);
}

void pauses_remove(struct state_file *file, const char *cluster)
{
    json_t *pauses = state_file_contents(file);
    CLEANUP(free_memory) char *key = key_of(cluster);

    if (cluster)
        json_object_del(pauses, key);
    else
        json_object_clear(pauses);
    state_file_changed(file, true);
}

bool pauses_expire(struct state_file *file)
{
    json_t *pauses = state_file_contents(file), *pause;
    size_t before = json_object_size(pauses);
    const char *key;
    void *next;

    json_object_foreach_safe (pauses, next, key, pause)
        if (end_of(pause) <= calendar_usec())
            json_object_del(pauses, key);
    if (json_object_size(pauses) == before)
        return false;
    state_file_changed(file, true);
    return true;
}
