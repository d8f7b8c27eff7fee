/* What the requests on ckptd.sock do. docs/socket.md explains each. */
#pragma once

#include "view.h"

enum stream {
    STREAM_NONE,
    STREAM_EVENTS,
    STREAM_TRACE
};

/* Has a reply, or else a query for the history that the reply is to be made from. */
struct outcome {
    json_t *reply;
    struct query query; /* its strings are the request's */
    enum stream stream; /* that follows the reply */
};

/* `request` is NULL if it is no JSON. */
struct outcome method_call(const struct view *view, const json_t *request, bool is_administrator);

__attribute__((format(printf, 1, 2))) json_t *refusal(const char *format, ...);
