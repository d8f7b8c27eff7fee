/* Keeps what has been learned about each device in STATE_DIR/capacity.json, and in a spare. */
#pragma once

#include <systemd/sd-event.h>

#include "core/estimator.h"

struct store;

/* A file that cannot be read is no error: it is set aside or left alone, with a warning. */
int store_open(sd_event *event, const char *state_dir, struct store **out);

/* Saves what is unsaved. False if that is not over by `limit_usec`. NULL is allowed. */
bool store_close(struct store *store, uint64_t limit_usec);

bool store_get(const struct store *store, const char *identity, struct knowledge *known);
void store_put(struct store *store, const char *identity, const struct knowledge *known);

/* The writing is done by a thread, since the file may lie on a frozen device. */
void store_save_if_due(struct store *store, uint64_t now_usec);

/* Why nothing is being saved, or NULL. */
const char *store_problem(const struct store *store);
