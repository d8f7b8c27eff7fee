/* How the layers of the daemon reach the clients of ckptd.sock without knowing of the socket. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Both functions take over the JSON. The socket fills this in. */
struct events {
    void *context;
    void (*publish)(void *context, const char *name, json_t *data);
    void (*trace)(void *context, json_t *line); /* NULL unless a client records a trace */
    uint64_t trace_began_usec;                  /* the latest client's */
};

static inline void events_publish(const struct events *events, const char *name, json_t *data)
{
    if (events->publish)
        events->publish(events->context, name, data);
    else
        json_decref(data);
}
