/*
 * The history on disk: in STATE_DIR/history, a file of JSON lines for each kind of record. A full
 * file becomes KIND.old.jsonl, and displaces the one before. A thread does all the I/O.
 */
#pragma once

#include <systemd/sd-event.h>

#include "record_file.h"

struct history;

int history_open(sd_event *event, const char *state_dir, struct history **out);

/* Saves what is unsaved. False if that is not over by `limit_usec`. NULL is allowed. */
bool history_close(struct history *history, uint64_t limit_usec);

/* Takes over `fields`. Returns the record, with `id`, `time_usec` and `cluster` before them. */
json_t *history_add(struct history *history, enum record_kind kind, uint64_t time_usec,
                    const char *cluster, json_t *fields);

/* Tries again to save what could not be, since an idle cluster may add no record for days. */
void history_retry(struct history *history);

/* Why nothing is being saved, or NULL. */
const char *history_problem(const struct history *history);

struct inquiry;

/* Called from the event loop, with the oldest first; or with no records, and the cause. */
typedef void inquiry_handler(void *context, json_t *records, bool has_more, const char *error);

struct inquiry *history_inquire(struct history *history, const struct query *query,
                                inquiry_handler *handler, void *context);

/* Until its handler has been called. NULL is allowed. */
void inquiry_cancel(struct inquiry *inquiry);
