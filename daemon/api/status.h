/* The answer to {"method":"status"}. docs/socket.md explains each field. */
#pragma once

#include "view.h"

json_t *status_of(const struct view *view);

/* Up to `limit` of the cluster's files, the dirtiest first. */
json_t *status_dirtiest_files(const struct view *view, const struct cluster *cluster, size_t limit);

/* One cluster's part, with its devices in place of their names. It has nothing of the others. */
json_t *status_for_cluster(const struct view *view, const struct cluster *cluster);
