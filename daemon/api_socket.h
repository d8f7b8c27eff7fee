/* ckptd.sock: one JSON object a line, each way. */
#pragma once

#include "manager.h"

int api_socket_open(struct manager *manager);
void api_socket_close(struct manager *manager);
