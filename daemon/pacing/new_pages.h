/* Has the checkpointer start the writeback that the daemon must not. See writeback.h. */
#pragma once

#include "daemon/manager.h"

/* Is there a checkpointer that would do so now, for the root's relations? */
bool new_pages_can_be_drained(const struct watch *watch);

/* Nothing answers this. If the pages stay dirty, the probes' marks do too. */
void new_pages_drain(const struct watch *watch, const char *path, uint64_t inode,
                     struct range range);
