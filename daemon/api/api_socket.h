/* ckptd.sock: one JSON object a line, each way. */
#pragma once

#include "daemon/host/listener.h"
#include "view.h"

struct api_socket {
    const struct view *view;
    struct listener listener;
    TAILQ_HEAD(, client) clients; /* the quietest first */
    size_t client_count;
};

/* From now on the inventory's events reach its clients. */
int api_socket_open(struct api_socket *api, const struct view *view);
void api_socket_close(struct api_socket *api);

/* Sends the status to those subscribers that have taken all that came before. */
void api_socket_publish_sample(struct api_socket *api);
