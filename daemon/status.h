/* The answer to {"method":"status"}. docs/status.md explains each field. */
#pragma once

#include <jansson.h>

#include "manager.h"

#define STATUS_PROTOCOL 1

json_t *status_of(struct manager *manager);
