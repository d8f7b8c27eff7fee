/*
 * A discovered cluster keeps the name that it was first given, in STATE_DIR/names.json, since its
 * history and its pause go by that.
 */
#pragma once

#include "daemon/manager.h"

int names_open(struct manager *manager);
void names_choose(struct manager *manager, const struct layout *layout, char name[MAX_NAME_BYTES]);
