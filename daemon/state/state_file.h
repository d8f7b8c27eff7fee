/* A small JSON file, with a spare. A crash or a full disk leaves it whole. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

struct state_file;

/*
 * STATE_DIR/NAME.json has a `format`, and its contents as an object under `key`. A file that
 * cannot be read is no error: it is set aside or left alone, with a warning.
 */
int state_file_open(sd_event *event, const char *state_dir, const char *name, const char *key,
                    struct state_file **out);

/* Saves what is unsaved. False if that is not over by `limit_usec`. NULL is allowed. */
bool state_file_close(struct state_file *file, uint64_t limit_usec);

json_t *state_file_contents(const struct state_file *file);

/* Saves are 10 s apart, but that of an urgent change begins at once. */
void state_file_changed(struct state_file *file, bool is_urgent);

/* The writing is done by a thread, since the file may lie on a frozen device. */
void state_file_save_if_due(struct state_file *file, uint64_t now_usec);

bool state_file_is_saved(const struct state_file *file);

/* Why nothing is being saved, or NULL. */
const char *state_file_problem(const struct state_file *file);
