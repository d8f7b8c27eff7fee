#include "halts.h"

#include <inttypes.h>
#include <string.h>

#include "cleanup.h"
#include "fields.h"
#include "log.h"

int halts_open(struct manager *m)
{
    const char *key;
    json_t *message;

    int r = state_file_open(m->event, m->config.daemon.settings.runtime_dir, "halts", "filesystems",
                            &m->halts);
    if (r < 0)
        return r;
    json_object_foreach (halts_messages(m), key, message)
        log_at(LOG_CRIT, "%s", json_string_value(message) ?: key);
    return 0;
}

json_t *halts_messages(const struct manager *m)
{
    return state_file_contents(m->halts);
}

static char *key_of(const struct root *root)
{
    return format_message("%" PRIu64, root->place.id.device);
}

void halts_add(const struct root *failed, int error)
{
    struct manager *m = failed->device->manager;
    CLEANUP(free_memory) char *key = key_of(failed);
    CLEANUP(free_memory)
    char *message =
        format_message("writeback in %s failed: %s. Data may have been lost: check the "
                       "kernel's log. ckptd leaves this filesystem alone until a reload",
                       failed->place.path, strerror(-error));

    log_at(LOG_CRIT, "%s", message);
    json_object_set_new(halts_messages(m), key, field_text(message));
    state_file_changed(m->halts, true);
}

void halts_clear(struct manager *m)
{
    if (json_object_size(halts_messages(m)) == 0)
        return;
    json_object_clear(halts_messages(m));
    state_file_changed(m->halts, true);
}

bool root_is_halted(const struct root *root)
{
    const json_t *halts = halts_messages(root->device->manager);

    if (json_object_size(halts) == 0)
        return false;
    CLEANUP(free_memory) char *key = key_of(root);
    return json_object_get(halts, key);
}
