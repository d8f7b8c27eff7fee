/*
 * A discovered cluster keeps the name that it was first given, in STATE_DIR/names.json, since its
 * history and its pause go by that.
 */
#pragma once

#include "daemon/config/config.h"
#include "state_file.h"

/* The keys of `in_use` are the names of the clusters that are watched. */
void names_choose(struct state_file *file, const json_t *in_use, const char *identity,
                  const char *data_directory, char name[MAX_NAME_BYTES]);
