/* What PostgreSQL knows about the running checkpoint or restartpoint. Nothing here changes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

struct checkpoint {
    TimestampTz start;
    XLogRecPtr start_lsn;
};

void checkpoint_find_shared_state(void);
bool checkpoint_shared_state_is_sane(void);

/* Points `checkpoint` at the running one. True if that is another than before. */
bool checkpoint_follow(struct checkpoint *checkpoint);

uint64_t checkpoint_elapsed_usec(const struct checkpoint *checkpoint);
uint64_t checkpoint_timeout_usec(void);

/* Of its time or of its WAL, whichever runs out first. */
struct budget {
    double used;            /* the deadline is at 1 */
    uint64_t deadline_usec; /* from now */
};

struct budget checkpoint_budget(const struct checkpoint *checkpoint);

/* This looks at every buffer. */
uint32_t checkpoint_unwritten_buffers(void);

/* Could it be a shutdown or an end-of-recovery checkpoint, or a shutdown's restartpoint? */
bool checkpoint_may_be_critical(void);

/* Is something waiting for the checkpointer that it cannot attend to inside a hook? */
bool checkpointer_has_other_duty(void);
