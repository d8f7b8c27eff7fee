#pragma once

#include <jansson.h>

/* Returns the daemon's answer, or says on stderr why there is none and returns NULL. */
json_t *client_call(const char *socket_path, const char *method);
