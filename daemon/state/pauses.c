#include "pauses.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/api/api_socket.h"
#include "daemon/host/log.h"
#include "daemon/inventory/cluster.h"
#include "protocol/json.h"

#define ALL    "all"
#define PREFIX "cluster "

int pauses_open(struct manager *m)
{
    return state_file_open(m->event, m->config.daemon.settings.state_dir, "pauses", "pauses",
                           &m->pauses);
}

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

uint64_t pause_end_usec(const struct cluster *cluster)
{
    const json_t *pauses = state_file_contents(cluster->manager->pauses);
    CLEANUP(free_memory) char *key = key_of(cluster->name);

    return MAX(end_of(json_object_get(pauses, ALL)), end_of(json_object_get(pauses, key)));
}

bool pauses_have(const struct manager *m, const char *cluster)
{
    CLEANUP(free_memory) char *key = key_of(cluster);
    return json_object_get(state_file_contents(m->pauses), key);
}

json_t *pauses_list(const struct manager *m)
{
    json_t *list = json_array(), *pause;
    const char *key;

    json_object_foreach (state_file_contents(m->pauses), key, pause) {
        bool is_of_one = strncmp(key, PREFIX, strlen(PREFIX)) == 0;
        if (is_of_one || strcmp(key, ALL) == 0)
            json_array_append_new(
                list,
                OBJECT({"cluster", field_text(is_of_one ? key + strlen(PREFIX) : NULL)},
                       {"until_usec", field_count_if(end_of(pause) != NO_END, end_of(pause))}));
    }
    return list;
}

json_t *pauses_status(const struct manager *m)
{
    return OBJECT({"pauses", pauses_list(m)},
                  {"saved", json_boolean(state_file_is_saved(m->pauses))});
}

static void apply(struct manager *m)
{
    clusters_reconfigure(m);
    state_file_changed(m->pauses, true);
    api_publish(m, "pauses", pauses_status(m));
}

void pauses_add(struct manager *m, const char *cluster, uint64_t until_usec)
{
    CLEANUP(free_memory) char *key = key_of(cluster);

    json_object_set_new(state_file_contents(m->pauses), key,
                        OBJECT({"until_usec", field_count_if(until_usec != NO_END, until_usec)}));
    apply(m);
}

void pauses_remove(struct manager *m, const char *cluster)
{
    json_t *pauses = state_file_contents(m->pauses);
    CLEANUP(free_memory) char *key = key_of(cluster);

    if (cluster)
        json_object_del(pauses, key);
    else
        json_object_clear(pauses);
    apply(m);
}

void pauses_expire(struct manager *m)
{
    json_t *pauses = state_file_contents(m->pauses), *pause;
    size_t before = json_object_size(pauses);
    const char *key;
    void *next;

    json_object_foreach_safe (pauses, next, key, pause)
        if (end_of(pause) <= calendar_usec())
            json_object_del(pauses, key);
    if (json_object_size(pauses) < before)
        apply(m);
}
