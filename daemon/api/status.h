/* The answer to {"method":"status"}. docs/socket.md explains each field. */
#pragma once

#include <jansson.h>

#include "daemon/manager.h"

json_t *status_of(struct manager *manager);
