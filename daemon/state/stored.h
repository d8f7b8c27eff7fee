/* All that the daemon keeps in state_dir. */
#pragma once

#include "history.h"
#include "write_errors.h"

struct stored {
    struct state_file *capacity, *pauses, *names;
    struct write_errors write_errors;
    struct history *history;
};

/* Errors are logged. */
int stored_open(struct stored *stored, sd_event *event, const struct settings *settings);

void stored_save_if_due(struct stored *stored, uint64_t now_usec);

/* A new array of the reasons why something is not being saved. */
json_t *stored_problems(const struct stored *stored);

/*
 * False if the saving is not over by `limit_usec`. It leaves the write errors open, since a drain's
 * last job may yet add one.
 */
bool stored_close(struct stored *stored, uint64_t limit_usec);
