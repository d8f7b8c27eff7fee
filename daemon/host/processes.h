/*
 * PostgreSQL's processes, as /proc shows them. They are known by their usual name, or under any
 * other by their shape: each child of a postmaster runs its program, and leads a session of its
 * own. Any process can give itself either.
 */
#pragma once

#include <sys/types.h>

#include "core/measure/backlog.h"

#define PROCESS_NAME_BYTES 16

struct process {
    pid_t pid, parent;
    bool is_fork; /* it still runs its parent's program */
    bool leads_session;
    char name[PROCESS_NAME_BYTES];
};

struct processes {
    struct process *all; /* in order of their ids; the caller frees it */
    size_t count;
};

bool is_usual_server_name(const char *name);

/* It reads no title, since a process can make that read hang. */
int processes_list(struct processes *processes);

/* Is it no child of a server? */
bool process_is_postmaster(const struct processes *processes, struct process process);

/* Is it a fork of a server, with the title of that kind of process? None of these waits for a disk.
 */
bool process_is(pid_t pid, const char *kind);
bool process_is_checkpointer(pid_t pid);

/* As in pg_stat_activity, by its title. Both give an empty string if it has gone. */
const char *process_backend_type(pid_t pid);
void process_read_directory(pid_t pid, char *path, size_t size);

/* Zero if that postmaster has none. */
pid_t processes_find_checkpointer(const struct processes *processes, pid_t postmaster);

/* The directory that a process works in, which for PostgreSQL's is the data directory. */
int working_directory_of(pid_t pid, struct file_id *id);

/* By the kernel's own id, so always false in another PID namespace. One in a flush is never idle.
 */
bool thread_is_idle_or_gone(pid_t thread);
