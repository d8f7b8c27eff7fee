/*
 * Asks a cluster's own programs. They are the cluster's user's to choose, so they run as that user,
 * and never as root.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The data directory of a cluster in the status. If it is negative, `*why` says why. */
int pg_owner_open(const json_t *cluster, const char **why);

/* "postgres -C". Returns a new string: the value, or else what the server has against it. */
char *pg_owner_read_setting(int directory_fd, const char *name, bool *has_failed);

/* Through psql and the server's socket. The query gives one JSON value. NULL if anything fails. */
json_t *pg_owner_query(int directory_fd, const char *database, const char *sql);
