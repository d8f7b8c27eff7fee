/*
 * PostgreSQL's own flushes are small and unsorted, and can take most of a disk's time. While the
 * daemon says that its sweep will write those pages, they are left out. They are only hints: what
 * makes a page durable is the fsync.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void deferral_request_memory(void);
void deferral_find_memory(void);

/* The checkpointer's to call. The moment is by monotonic_usec(), and at most a second away. */
void deferral_set(uint64_t until_usec);

bool deferral_holds(void);
