/* pace.sock: admits the checkpointers, and checks each of their messages. */
#pragma once

#include "daemon/host/listener.h"
#include "daemon/manager.h"

int pace_socket_open(struct manager *manager);
void pace_socket_close(struct manager *manager);
struct listener *pace_socket_listener(struct manager *manager);
void pace_socket_detach(struct cluster *cluster);

/* Takes over the descriptor, of a peer that is known to be the cluster's checkpointer. */
void pace_socket_attach(struct cluster *cluster, int fd, pid_t pid);

/* False if the checkpointer, which must be attached, has too many unread already. */
bool pace_socket_request(struct checkpointer *checkpointer, const struct pace_flush *request);
