#include "write_errors.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"
#include "protocol/json.h"

int halts_open(struct manager *m)
{
    const struct settings *settings = &m->config.daemon.settings;
    const char *key;
    json_t *message;

    int r = state_file_open(m->event, settings->state_dir, "halts", "filesystems", &m->halts);
    if (r < 0 || (r = state_file_open(m->event, settings->runtime_dir, "halts", "filesystems",
                                      &m->halts_copy)) < 0)
        return r;

    json_object_update_missing(halts_messages(m), state_file_contents(m->halts_copy));
    if (json_object_size(halts_messages(m)) > 0)
        halts_save(m);
    json_object_foreach (halts_messages(m), key, message)
        log_at(LOG_CRIT, "%s", json_string_value(message) ?: key);
    return 0;
}

json_t *halts_messages(const struct manager *m)
{
    return state_file_contents(m->halts);
}

void halts_save(struct manager *m)
{
    json_object_clear(state_file_contents(m->halts_copy));
    json_object_update(state_file_contents(m->halts_copy), halts_messages(m));
    state_file_changed(m->halts, true);
    state_file_changed(m->halts_copy, true);
}

static char *key_of(const struct watch *watch)
{
    return format_message("%" PRIu64, watch->dir.id.device);
}

void halts_add(const struct watch *failed, const char *path, int error)
{
    if (watch_is_halted(failed))
        return;

    struct manager *m = failed->device->manager;
    CLEANUP(free_memory) char *key = key_of(failed);
    CLEANUP(free_memory)
    char *message = format_message(
        "writeback of %s/%s failed: %s. Data may have been lost: unless PostgreSQL has crashed "
        "since, stop it in immediate mode before a checkpoint completes. Check the kernel's log. "
        "ckptd leaves this filesystem alone until \"ckptctl clear\"",
        failed->dir.path, path, strerror(-error));

    log_at(LOG_CRIT, "%s", message);
    json_object_set_new(halts_messages(m), key, field_text(message));
    halts_save(m);
}

void halts_clear(struct manager *m)
{
    if (json_object_size(halts_messages(m)) == 0)
        return;
    log_at(LOG_NOTICE, "an administrator has cleared the alerts about lost data");
    json_object_clear(halts_messages(m));
    halts_save(m);
}

bool watch_is_halted(const struct watch *watch)
{
    const json_t *halts = halts_messages(watch->device->manager);

    if (json_object_size(halts) == 0)
        return false;
    CLEANUP(free_memory) char *key = key_of(watch);
    return json_object_get(halts, key);
}
