/* A paused cluster is only observed. Pauses are kept in STATE_DIR/pauses.json, by name. */
#pragma once

#include "daemon/manager.h"

#define NO_END UINT64_MAX

int pauses_open(struct manager *manager);

/* Until that time since 1970. With no cluster it is for all, those found later too. */
void pauses_add(struct manager *manager, const char *cluster, uint64_t until_usec);

/* With no cluster it ends them all. */
void pauses_remove(struct manager *manager, const char *cluster);

/* Is there one of that cluster alone or, with no cluster, of all? */
bool pauses_have(const struct manager *manager, const char *cluster);

void pauses_expire(struct manager *manager);

/* Zero if it is not paused. */
uint64_t pause_end_usec(const struct cluster *cluster);

json_t *pauses_list(const struct manager *manager);
json_t *pauses_status(const struct manager *manager);
