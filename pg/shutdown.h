/* Has the checkpointer been told to shut down? Since 18, it keeps that in a static variable. */
#pragma once

#include <stdbool.h>

/* Call in a new process, before it sets its signal handlers. */
void shutdown_watch(void);

/* False if a request could go unseen. */
bool shutdown_is_watched(void);

bool shutdown_is_requested(void);
