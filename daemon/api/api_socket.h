/* ckptd.sock: one JSON object a line, each way. */
#pragma once

#include "daemon/host/listener.h"
#include "daemon/manager.h"

int api_socket_open(struct manager *manager);
void api_socket_close(struct manager *manager);
struct listener *api_socket_listener(struct manager *manager);

/* Sends subscribers an event. Takes over `data`. */
void api_publish(struct manager *manager, const char *event, json_t *data);

/* Sends the status to those subscribers that have taken all that came before. */
void api_publish_sample(struct manager *manager);

bool api_is_traced(const struct manager *manager);

/* Takes over `line`. */
void api_trace(struct manager *manager, json_t *line);
