/* The connection of a cluster's sampler: its reports come in, and the SQL views' documents go out.
 */
#pragma once

#include "view.h"

/* Takes over the descriptor, in place of any that the cluster had. */
void sampler_link_open(const struct view *view, struct cluster *cluster, int fd);

/* It need have none. */
void sampler_link_close(struct cluster *cluster);
