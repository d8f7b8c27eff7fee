/* A root is one watched directory. cluster.c adds and drops them. */
#pragma once

#include "daemon/manager.h"

struct watch *watch_find(struct manager *manager, struct file_id id);
struct watch *watch_of_file(struct manager *manager, const struct dirty_file *file);
struct watch *watch_ref(struct watch *watch);
void watch_unref(struct watch *watch);

/* Some of its dirty pages may be in no map, so it is to be swept blind. */
void watch_mark_unknown(struct watch *watch);

/* All that was dirtied before then has been written. */
void watch_mark_clean_before(struct watch *watch, uint64_t usec);

/* A blind pass that began then has ended, and has left so many bytes of new pages. */
void watch_mark_swept(struct watch *watch, uint64_t usec, uint64_t new_bytes);

bool watch_needs_sweep(const struct watch *watch);

/* What is dirty although a full map had no room for it, or at most that. */
struct work watch_unmapped(const struct watch *watch);

bool watch_is_drained(const struct watch *watch);

/* Is what the probes have missed there left to the kernel and to checkpoints? */
bool watch_is_left_alone(const struct watch *watch);
