/*
 * Filesystems that have reported a write error, and are left alone until a reload. They are kept in
 * the runtime directory: a restart must not silence the alert, and device numbers last one boot.
 */
#pragma once

#include "manager.h"

int halts_open(struct manager *manager);

/* `error` is a negative errno. */
void halts_add(const struct root *failed, int error);
void halts_clear(struct manager *manager);

bool root_is_halted(const struct root *root);

/* An object, whose values are the alerts' messages. */
json_t *halts_messages(const struct manager *manager);
