/*
 * Filesystems that have reported a write error. Each has an alert, and is left alone, until an
 * administrator clears that. They are stored twice: in state_dir to outlast a reboot, and in
 * runtime_dir since state_dir may be on the filesystem that is failing.
 */
#pragma once

#include "daemon/manager.h"

int halts_open(struct manager *manager);

/* `path` is below the root, and `error` a negative errno. A filesystem's first error stands. */
void halts_add(const struct watch *failed, const char *path, int error);
void halts_clear(struct manager *manager);

/* Writes both copies. */
void halts_save(struct manager *manager);

bool watch_is_halted(const struct watch *watch);

/* An object, whose values are the alerts' messages. */
json_t *halts_messages(const struct manager *manager);
