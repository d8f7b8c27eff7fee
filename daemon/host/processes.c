#include "processes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "sysfs.h"

/* The kernel's flag for a process that has run no program since it was forked. */
#define PF_FORKNOEXEC 0x40

#define TITLE_BYTES 256

/* /proc/PID/stat begins "PID (name) state PARENT group session terminal group FLAGS". */
static bool read_postgres(pid_t pid, struct process *process)
{
    char path[32], text[192];
    long field[6];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    read_text(AT_FDCWD, path, text, sizeof(text));
    char *name = strchr(text, '('), *next = strrchr(text, ')');
    if (!name || !next || strlen(next) < strlen(") S 1"))
        return false;
    next += strlen(") S");
    for (size_t i = 0; i < LENGTH(field); i++)
        field[i] = strtol(next, &next, 10);
    *process = (struct process){pid, (pid_t)field[0], field[5] & PF_FORKNOEXEC};
    return strncmp(name, "(postgres) ", 11) == 0 || strncmp(name, "(postmaster) ", 13) == 0;
}

static int compare_ids(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

int processes_list(struct processes *processes)
{
    CLEANUP(close_dir) DIR *proc = opendir("/proc");

    *processes = (struct processes){0};
    if (!proc)
        return -errno;
    for (struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct process process;
        if (pid <= 0 || !read_postgres(pid, &process))
            continue;
        processes->all = grow(processes->all, processes->count, sizeof(process));
        processes->all[processes->count++] = process;
    }
    if (processes->all)
        qsort(processes->all, processes->count, sizeof(struct process), compare_ids);
    return 0;
}

bool process_is_postmaster(const struct processes *processes, struct process process)
{
    return !bsearch(&(struct process){.pid = process.parent}, processes->all, processes->count,
                    sizeof(process), compare_ids);
}

/* Its title is "postgres: [CLUSTER: ]KIND [what it does]". Returns that last part, or NULL. */
static const char *after_kind(const char *title, const char *kind)
{
    for (const char *at = strstr(title, ": "); at; at = strstr(at + 1, ": ")) {
        const char *rest = at + strlen(": ");
        if (strncmp(rest, kind, strlen(kind)) == 0 && strchr(" ", rest[strlen(kind)]))
            return rest + strlen(kind) + strspn(rest + strlen(kind), " ");
    }
    return NULL;
}

static void read_title(pid_t pid, char title[TITLE_BYTES])
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
    read_text(AT_FDCWD, path, title, TITLE_BYTES);
}

/* A client's title has its user and database there, and always more after them. */
static bool has_title(pid_t pid, const char *kind)
{
    char title[TITLE_BYTES];

    read_title(pid, title);
    const char *rest = after_kind(title, kind);
    return rest && (!*rest || strncmp(rest, "performing", strlen("performing")) == 0);
}

static bool has_checkpointer_title(pid_t pid)
{
    return has_title(pid, "checkpointer");
}

bool process_is(pid_t pid, const char *kind)
{
    struct process process, parent;

    return read_postgres(pid, &process) && process.is_fork &&
           read_postgres(process.parent, &parent) && has_title(pid, kind);
}

bool process_is_checkpointer(pid_t pid)
{
    return process_is(pid, "checkpointer");
}

const char *process_backend_type(pid_t pid)
{
    static const char *const kinds[] = {
        "checkpointer", "background writer", "walwriter",       "autovacuum worker", "walsender",
        "walreceiver",  "startup",           "parallel worker", "archiver",          "io worker"};
    char title[TITLE_BYTES];

    read_title(pid, title);
    if (strncmp(title, "postgres: ", strlen("postgres: ")) != 0)
        return "";
    if (after_kind(title, "walsender") && strstr(title, "sending backup"))
        return "base backup";
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (after_kind(title, kinds[i]))
            return kinds[i];
    return "client backend";
}

void process_read_directory(pid_t pid, char *path, size_t size)
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
    ssize_t length = readlink(link, path, size - 1);
    path[length > 0 ? length : 0] = '\0';
}

/* One whose postmaster has died passes for a postmaster itself. */
pid_t processes_find_checkpointer(const struct processes *processes, pid_t postmaster)
{
    for (const struct process *p = processes->all; p < processes->all + processes->count; p++)
        if (p->parent == postmaster && has_checkpointer_title(p->pid))
            return p->pid;
    return has_checkpointer_title(postmaster) ? postmaster : 0;
}

int working_directory_of(pid_t pid, struct file_id *id)
{
    char path[32];
    struct statx st;

    /* Cached attributes will do, and a hung filesystem cannot hold those up. */
    snprintf(path, sizeof(path), "/proc/%d/cwd", pid);
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &st) < 0)
        return -errno;
    *id = (struct file_id){makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino};
    return 0;
}
