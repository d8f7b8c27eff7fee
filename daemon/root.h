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

/* A blind pass that began then has ended, and has left so many bytes of new pages. */
void root_mark_swept(struct root *root, uint64_t usec, uint64_t new_bytes);

bool root_needs_sweep(const struct root *root);

/* What is dirty although a full map had no room for it, or at most that. */
struct work root_unmapped(const struct root *root);

bool root_is_drained(const struct root *root);

/* Is what the probes have missed there left to the kernel and to checkpoints? */
bool root_is_left_alone(const struct root *root);
