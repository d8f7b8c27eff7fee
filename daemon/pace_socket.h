/* pace.sock: admits the checkpointers, and checks each of their messages. */
#pragma once

#include "listener.h"
#include "manager.h"

int pace_socket_open(struct manager *manager);
void pace_socket_close(struct manager *manager);
struct listener *pace_socket_listener(struct manager *manager);
void pace_socket_detach(struct cluster *cluster);
