/* A stall as the history, the socket and a replay show it. */
#pragma once

#include <jansson.h>

#include "core/verdict/verdict.h"

json_t *stall_record(const struct stall *stall);
