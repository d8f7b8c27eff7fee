/* Messages go to the journal under systemd, and to stderr anywhere else. */
#pragma once

#include <syslog.h>

#include "base/text.h"

__attribute__((format(printf, 2, 3))) void log_at(int priority, const char *format, ...);

/* Logs an error, and returns `error`, a negative errno. */
#define log_failure(error, ...)                                                                    \
    ({                                                                                             \
        int error_ = (error);                                                                      \
        log_at(LOG_ERR, __VA_ARGS__);                                                              \
        error_;                                                                                    \
    })

/* Keeps a copy of a lasting problem, or NULL, in `*known`, and logs it only when it is new. */
void log_if_changed(char **known, const char *problem, const char *cluster);
