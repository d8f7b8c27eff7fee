/*
 * What differs between PostgreSQL 14 and 19. Before adding a major to KNOWN_MAJORS in the Makefile,
 * check these in its source, since the compiler cannot:
 *
 *   checkpointer.c  the head of CheckpointerShmemStruct, the signal for a shutdown, that it calls
 *                   time() just before it takes a request and after it has served one, and that it
 *                   naps only in a spread checkpoint or restartpoint that is on schedule
 *   everywhere      which statements call RequestCheckpoint()
 *   md.c, bufmgr.c  that it holds no lock under DataFileFlush or DataFileSync
 *   buffile.c       that a temporary file is read by pread(), under BufFileRead
 *   xlog.c          that XLogFileInit() raises its errors with no lock held, and its file's name
 *   proc.c          that the clients' PGPROCs come first, and how each finds its status
 *   sync.c          that requests may be absorbed just before a file's fsync
 *   auxprocess.c    when PostmasterContext is deleted
 *   wait events     which new ones belong to a kind in waits.c
 *   pqsignal.c      that it sets a handler by sigaction()
 *
 * The daemon has the layout of pg_control, in daemon/host/pg_control.c.
 */
#pragma once

#include <dlfcn.h>
#include <signal.h>

#if PG_VERSION_NUM >= 150000
#include "access/xlogrecovery.h"
#define HAS_SHMEM_REQUEST_HOOK 1
#else
#define HAS_SHMEM_REQUEST_HOOK 0
#define MarkGUCPrefixReserved  EmitWarningsOnPlaceholders
#endif

#if PG_VERSION_NUM >= 150000
#define INSERTION_TIMELINE            GetWALInsertionTimeLine()
#define OPEN_OR_MAKE_SEGMENT(segment) XLogFileInit(segment, INSERTION_TIMELINE)
#else
#define INSERTION_TIMELINE ThisTimeLineID
/* A minor release dropped the last two arguments, and both architectures ignore extra ones. */
#define OPEN_OR_MAKE_SEGMENT(segment)                                                              \
    ((int (*)(XLogSegNo, bool *, bool))dlsym(RTLD_DEFAULT, "XLogFileInit"))(segment,               \
                                                                            &(bool){true}, true)
#endif

#if PG_VERSION_NUM >= 170000
#define TRANSACTION_OF(proc) ((proc)->vxid.lxid)
#define STATUS_SLOT_OF(proc) ((int)((proc)-ProcGlobal->allProcs))
#else
#define TRANSACTION_OF(proc) ((proc)->lxid)
#define STATUS_SLOT_OF(proc) ((proc)->backendId - 1)
#endif

#if PG_VERSION_NUM >= 150000
#define IS_COMMITTING(proc) ((proc)->delayChkptFlags != 0)
#else
#define IS_COMMITTING(proc) ((proc)->delayChkpt)
#endif

#if PG_VERSION_NUM >= 180000
#define IS_CHECKPOINTER(proc)        (STATUS_SLOT_OF(proc) == ProcGlobal->checkpointerProc)
#define WAIT_EVENT_ASYNCHRONOUS_READ WAIT_EVENT_AIO_IO_COMPLETION
#else
#define IS_CHECKPOINTER(proc)        (&(proc)->procLatch == ProcGlobal->checkpointerLatch)
#define WAIT_EVENT_ASYNCHRONOUS_READ WAIT_EVENT_DATA_FILE_PREFETCH
#endif

/* By the type that a new process has when it deletes PostmasterContext. */
#if PG_VERSION_NUM >= 170000
#define MAY_NEED_HOOKS(type) ((type) == B_CHECKPOINTER || (type) == B_BG_WRITER)
#else
#define MAY_NEED_HOOKS(type) ((type) == B_INVALID)
#endif

/* A signal that asks for the shutdown checkpoint without setting ShutdownRequestPending. */
#if PG_VERSION_NUM >= 180000
#define PRIVATE_SHUTDOWN_SIGNAL SIGINT
#else
#define PRIVATE_SHUTDOWN_SIGNAL 0
#endif

#if PG_VERSION_NUM >= 190000
#define CHECKPOINTER_SHARED_BYTES ((Size)SHMEM_ATTACH_UNKNOWN_SIZE)
#define STATE_OF_BUFFER(buffer)   pg_atomic_read_u64(&(buffer)->state)
#else
#define CHECKPOINTER_SHARED_BYTES CheckpointerShmemSize()
#define STATE_OF_BUFFER(buffer)   pg_atomic_read_u32(&(buffer)->state)
#define CHECKPOINT_FAST           CHECKPOINT_IMMEDIATE
#endif

/* Before 19, a wait for a buffer's contents is one for an LWLock. */
#if PG_VERSION_NUM >= 190000
#define IS_BUFFER_LOCK_WAIT(event)                                                                 \
    (((event)&0xFF000000) == PG_WAIT_BUFFER && (event) != WAIT_EVENT_BUFFER_CLEANUP)
#else
#define IS_BUFFER_LOCK_WAIT(event) false
#endif

/* Does debug_io_direct include data? It cannot change while the server runs. */
#if PG_VERSION_NUM >= 160000
#include "storage/fd.h"
#define DATA_IO_IS_DIRECT ((io_direct_flags & IO_DIRECT_DATA) != 0)
#else
#define DATA_IO_IS_DIRECT false
#endif
