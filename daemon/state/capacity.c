#include "capacity.h"

#include "base/cleanup.h"
#include "base/text.h"

int capacity_open(sd_event *event, const char *state_dir, struct state_file **out)
{
    return state_file_open(event, state_dir, "capacity", "devices", out);
}

static bool is_between(double value, double low, double high)
{
    return value >= low && value <= high;
}

bool capacity_get(const struct state_file *store, const char *identity, struct knowledge *known)
{
    CLEANUP(free_memory) char *key = text_as_utf8(identity);
    double seek = 0, speed = 0, cache = 0, gap = 0, small = 0, large = 0;
    int has_cache = 0;

    if (json_unpack(json_object_get(state_file_contents(store), key),
                    "{s:F, s:F, s:b, s:F, s:F, s:F, s:F}", "seek_seconds", &seek,
                    "bytes_per_second", &speed, "has_cache", &has_cache, "cache_bytes", &cache,
                    "small_gap_bytes", &gap, "small_request_bytes", &small, "large_request_bytes",
                    &large) < 0 ||
        !is_between(seek, 1e-9, 10) || !is_between(speed, 1e3, 1e13) ||
        !is_between(cache, 0, 1e13) || !is_between(gap, 0, 1e9) || !is_between(small, 0, 1e9) ||
        !is_between(large, 0, 1e13))
        return false;

    *known = (struct knowledge){.model = model_remembered(seek, 1 / speed),
                                .has_cache = has_cache,
                                .cache_bytes = (uint64_t)cache,
                                .small_gap_bytes = (uint64_t)gap,
                                .small_request_bytes = (uint64_t)small,
                                .large_request_bytes = (uint64_t)large};
    return knowledge_is_measured(known);
}

void capacity_put(struct state_file *store, const char *identity, const struct knowledge *known)
{
    CLEANUP(free_memory) char *key = text_as_utf8(identity);

    if (!knowledge_is_measured(known))
        json_object_del(state_file_contents(store), key);
    else
        json_object_set_new(
            state_file_contents(store), key,
            json_pack("{s:f, s:f, s:b, s:I, s:I, s:I, s:I}", "seek_seconds",
                      known->model.seek_seconds, "bytes_per_second", 1 / known->model.byte_seconds,
                      "has_cache", known->has_cache, "cache_bytes", (json_int_t)known->cache_bytes,
                      "small_gap_bytes", (json_int_t)known->small_gap_bytes, "small_request_bytes",
                      (json_int_t)known->small_request_bytes, "large_request_bytes",
                      (json_int_t)known->large_request_bytes));
    state_file_changed(store, false);
}
