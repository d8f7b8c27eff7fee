/* pace.sock: admits the checkpointers and the samplers, and checks the checkpointers' messages. */
#pragma once

#include "daemon/host/listener.h"
#include "protocol/pace.h"
#include "snapshot.h"

struct pace_socket {
    /* Set these before opening it. */
    struct inventory *inventory;
    struct snapshot *snapshot;
    void *context;
    void (*on_summary)(void *context, struct cluster *cluster, const struct pace_summary *summary);
    void (*on_sampler)(void *context, struct cluster *cluster, int fd); /* which it takes over */
    void (*on_urgency)(void *context); /* a checkpointer has begun to wait on the drain */

    struct listener listener;
    uint64_t refused_since_usec, refused_usec; /* the current run of refusals */
    bool refusal_logged;
};

int pace_socket_open(struct pace_socket *socket);
void pace_socket_close(struct pace_socket *socket);

/* Takes over the descriptor, of a peer that is known to be the cluster's checkpointer. */
void pace_socket_attach(struct pace_socket *socket, struct cluster *cluster, int fd, pid_t pid);
