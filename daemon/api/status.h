/* The answer to {"method":"status"}. docs/socket.md explains each field. */
#pragma once

#include "view.h"

json_t *status_of(const struct view *view);

/* Up to `limit` of the cluster's files, the dirtiest first. */
json_t *status_dirtiest_files(const struct view *view, const struct cluster *cluster, size_t limit);
