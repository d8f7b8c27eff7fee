/* Any capacity.json opens. What is used from it is fit for the controller, and outlasts a save. */
#include <fcntl.h>
#include <jansson.h>

#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/state/capacity.h"
#include "fixture.h"

static void use(const struct knowledge *known)
{
    struct capacity capacity = knowledge_capacity(known);
    struct sample sample = {.interval_usec = 10000,
                            .backlog = work_scattered(1000, 1000 * PAGE_BYTES),
                            .deadline_usec = NO_DEADLINE,
                            .expiry_usec = NO_DEADLINE};
    struct controller controller;

    assert(isfinite(capacity.iops) && isfinite(capacity.bytes_per_second));
    controller_init(&controller);
    controller_restore(&controller, known);
    struct decision decision = controller_step(&controller, &sample);
    assert(!isnan(decision.drain_cost) && decision.next_step_usec <= USEC_PER_SEC);
}

static struct state_file *open_store(sd_event *event)
{
    struct state_file *store = NULL;
    capacity_open(event, scratch_directory(), &store);
    return must(store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_memory) char *path = format_message("%s/capacity.json", scratch_directory());
    CLEANUP(free_memory) char *spare = format_message("%s.spare", path);
    CLEANUP(close_fd) int fd = creat(path, 0600);
    CLEANUP(sd_event_unrefp) sd_event *event = NULL;

    unlink(spare);
    bool is_ready = write(fd, data, size) == (ssize_t)size && sd_event_new(&event) >= 0;
    assert(is_ready);

    struct state_file *store = open_store(event);
    json_auto_t *root = json_loadb((const char *)data, size, 0, NULL);
    struct knowledge known;
    const char *identity, *used = NULL;
    json_t *entry;

    json_object_foreach (json_object_get(root, "devices"), identity, entry) {
        if (capacity_get(store, identity, &known)) {
            use(&known);
            capacity_put(store, identity, &known);
            used = identity;
        }
    }
    state_file_close(store, now_usec() + 60 * USEC_PER_SEC);
    if (used) {
        store = open_store(event);
        assert(capacity_get(store, used, &known));
        state_file_close(store, now_usec() + 60 * USEC_PER_SEC);
    }
    return 0;
}
