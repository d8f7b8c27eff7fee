/* Talks to the daemon. On failure, `*error` is a new string that says why, and what to do. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#define DEFAULT_SOCKET "/run/ckptd/ckptd.sock"

/* How long each step waits for the daemon. A program may set it, before it has threads. */
extern int client_timeout_seconds;

/* Each takes over `request`. A refusal is a failure. */
json_t *client_call(const char *socket_path, json_t *request, char **error);
FILE *client_open(const char *socket_path, json_t *request, char **error);

/* The next line. errno is EAGAIN if none came in time, and EINTR after a signal. */
json_t *client_read(const char *socket_path, FILE *stream, char **error);

/* {"method": method} */
json_t *request_for(const char *method);
