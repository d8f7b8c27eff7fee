/* A paused cluster is only observed. Pauses are kept in STATE_DIR/pauses.json, by name. */
#pragma once

#include "state_file.h"

#define NO_END UINT64_MAX

/* Until that time since 1970. With no cluster it is for all, those found later too. */
void pauses_add(struct state_file *file, const char *cluster, uint64_t until_usec);

/* With no cluster it ends them all. */
void pauses_remove(struct state_file *file, const char *cluster);

/* True if that has ended one. */
bool pauses_expire(struct state_file *file);

/* Is there one of that cluster alone or, with no cluster, of all? */
bool pauses_have(const struct state_file *file, const char *cluster);

/* Zero if that cluster is not paused. */
uint64_t pauses_end_usec(const struct state_file *file, const char *cluster);

json_t *pauses_list(const struct state_file *file);
json_t *pauses_status(const struct state_file *file);
