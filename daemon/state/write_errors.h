/*
 * Filesystems that have reported a write error. Each has an alert, and is left alone, until an
 * administrator clears that. They are stored twice, as halts.json: in state_dir to outlast a
 * reboot, and in runtime_dir since state_dir may be on the filesystem that is failing.
 */
#pragma once

#include "daemon/config/settings.h"
#include "daemon/host/directory.h"
#include "state_file.h"

struct write_errors {
    struct state_file *file, *copy;
};

int write_errors_open(struct write_errors *errors, sd_event *event,
                      const struct settings *settings);
bool write_errors_close(struct write_errors *errors, uint64_t limit_usec);

/* `path` is below the directory, and `error` a negative errno. A filesystem's first one stands. */
void write_errors_add(struct write_errors *errors, const struct directory *dir, const char *path,
                      int error);
void write_errors_clear(struct write_errors *errors);

/* Writes both copies again, if there is anything in them. */
void write_errors_restore(struct write_errors *errors);

bool write_errors_concern(const struct write_errors *errors, const struct directory *dir);

/* A new array of the alerts' messages. */
json_t *write_errors_messages(const struct write_errors *errors);
