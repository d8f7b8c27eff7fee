#include "write_errors.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"
#include "protocol/json.h"

static json_t *by_filesystem(const struct write_errors *errors)
{
    return state_file_contents(errors->file);
}

static void save(struct write_errors *errors)
{
    json_object_clear(state_file_contents(errors->copy));
    json_object_update(state_file_contents(errors->copy), by_filesystem(errors));
    state_file_changed(errors->file, true);
    state_file_changed(errors->copy, true);
}

void write_errors_restore(struct write_errors *errors)
{
    if (json_object_size(by_filesystem(errors)) > 0)
        save(errors);
}

int write_errors_open(struct write_errors *errors, sd_event *event, const struct settings *settings)
{
    const char *key;
    json_t *message;

    int r = state_file_open(event, settings->state_dir, "halts", "filesystems", &errors->file);
    if (r < 0 || (r = state_file_open(event, settings->runtime_dir, "halts", "filesystems",
                                      &errors->copy)) < 0)
        return r;

    json_object_update_missing(by_filesystem(errors), state_file_contents(errors->copy));
    write_errors_restore(errors);
    json_object_foreach (by_filesystem(errors), key, message)
        log_at(LOG_CRIT, "%s", json_string_value(message) ?: key);
    return 0;
}

bool write_errors_close(struct write_errors *errors, uint64_t limit_usec)
{
    bool is_closed = state_file_close(errors->copy, limit_usec);

    return state_file_close(errors->file, limit_usec) && is_closed;
}

static char *key_of(const struct directory *dir)
{
    return format_message("%" PRIu64, dir->id.device);
}

bool write_errors_concern(const struct write_errors *errors, const struct directory *dir)
{
    CLEANUP(free_memory) char *key = key_of(dir);
    return json_object_get(by_filesystem(errors), key);
}

void write_errors_add(struct write_errors *errors, const struct directory *dir, const char *path,
                      int error)
{
    if (write_errors_concern(errors, dir))
        return;

    CLEANUP(free_memory) char *key = key_of(dir);
    CLEANUP(free_memory)
    char *message = format_message(
        "writeback of %s/%s failed: %s. Data may have been lost: unless PostgreSQL has crashed "
        "since, stop it in immediate mode before a checkpoint completes. Check the kernel's log. "
        "ckptd leaves this filesystem alone until \"ckptctl clear\"",
        dir->path, path, strerror(-error));

    log_at(LOG_CRIT, "%s", message);
    json_object_set_new(by_filesystem(errors), key, field_text(message));
    save(errors);
}

void write_errors_clear(struct write_errors *errors)
{
    if (json_object_size(by_filesystem(errors)) == 0)
        return;
    log_at(LOG_NOTICE, "an administrator has cleared the alerts about lost data");
    json_object_clear(by_filesystem(errors));
    save(errors);
}

json_t *write_errors_messages(const struct write_errors *errors)
{
    json_t *messages = json_array(), *message;
    const char *key;

    json_object_foreach (by_filesystem(errors), key, message)
        json_array_append_new(messages, field_text(json_string_value(message) ?: key));
    return messages;
}
