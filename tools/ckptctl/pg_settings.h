/*
 * A cluster's settings, as its own server program reads them from its files and its last command
 * line. That program is the cluster's user's to choose, so it runs as that user, and never as root.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

/*
 * An object of strings, in each setting's base unit. It lacks those that the server does not know.
 * `names` ends with NULL. On failure it is NULL, and `*why` says why.
 */
json_t *pg_settings_read(const char *data_directory, pid_t checkpointer, const char *const *names,
                         const char **why);
