/* Gives tables their names, by asking the server. That takes root, or the cluster's user. */
#pragma once

#include <jansson.h>

/*
 * Adds `relation` to each object that has a `path`, a `relation_path` or a `relation_oid`, where
 * the server knows one. `cluster` is from the status.
 */
void relations_name(const json_t *cluster, const json_t *objects);
