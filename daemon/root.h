/* A root is one watched directory. cluster.c adds and drops them. */
#pragma once

#include "manager.h"

struct root *root_find(struct manager *manager, struct file_id id);
struct root *root_of_file(struct manager *manager, const struct dirty_file *file);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

/* Some of its dirty pages may be in no map, so it is to be swept blind. */
void root_mark_unknown(struct root *root);

/* All that was dirtied before then has been written. */
void root_mark_clean_before(struct root *root, uint64_t usec);

bool root_is_drained(const struct root *root);

/* Is what the probes have missed there left to the kernel and to checkpoints? */
bool root_is_left_alone(const struct root *root);
