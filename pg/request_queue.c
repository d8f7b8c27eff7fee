/* A server without the hook keeps its requests for checkpoints to itself, in shared memory. */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "module.h"
#include "server.h"

/* The head of CheckpointerShmemStruct, which is private to checkpointer.c. */
struct checkpointer_shared {
    pid_t checkpointer_pid;
    slock_t ckpt_lck;
    int ckpt_started;
    int ckpt_done;
    int ckpt_failed;
    int ckpt_flags;
};

static const volatile struct checkpointer_shared *shared;

bool request_queue_find(void)
{
    bool found;

    shared = ShmemInitStruct("Checkpointer Data", CHECKPOINTER_SHARED_BYTES, &found);
    return found && shared->checkpointer_pid == MyProcPid &&
           (unsigned)shared->ckpt_started - (unsigned)shared->ckpt_done <= 1 &&
           (unsigned)shared->ckpt_flags < 2 * CHECKPOINT_CAUSE_TIME;
}

struct request_queue request_queue_read(void)
{
    return (struct request_queue){shared->ckpt_started, shared->ckpt_done, shared->ckpt_flags};
}
