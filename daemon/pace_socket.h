/* pace.sock: takes the checkpointers' reports, and answers with leases. */
#pragma once

#include "manager.h"

int pace_socket_open(struct manager *manager);
void pace_socket_close(struct manager *manager);
void pace_socket_detach(struct cluster *cluster);

bool checkpointer_is_attached(const struct checkpointer *checkpointer);
const char *checkpointer_phase(const struct checkpointer *checkpointer);

/* From `now_usec` to its running checkpoint's deadline, or NO_DEADLINE. */
uint64_t checkpointer_deadline_usec(const struct checkpointer *checkpointer, uint64_t now_usec);
