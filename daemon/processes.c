#include "processes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "cleanup.h"
#include "sysfs.h"

/* /proc/PID/stat begins "PID (name) state PARENT". */
static bool is_postgres(int proc_fd, pid_t pid, pid_t *parent)
{
    char path[32], text[128];

    snprintf(path, sizeof(path), "%d/stat", pid);
    read_text(proc_fd, path, text, sizeof(text));
    const char *name = strchr(text, '('), *end = strrchr(text, ')');
    if (!name || !end || strlen(end) < strlen(") S 1"))
        return false;
    *parent = (pid_t)strtol(end + strlen(") S "), NULL, 10);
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
        struct process process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        if (process.pid <= 0 || !is_postgres(dirfd(proc), process.pid, &process.parent))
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

/* Its title is "postgres: [CLUSTER: ]checkpointer [performing ...]", with spaces or zeros after. */
static bool is_checkpointer(pid_t pid)
{
    char path[32], title[256];

    snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
    read_text(AT_FDCWD, path, title, sizeof(title));
    const char *rest = strstr(title, ": checkpointer");
    if (!rest)
        return false;
    rest += strlen(": checkpointer");
    rest += strspn(rest, " ");
    return !*rest || strncmp(rest, "performing", strlen("performing")) == 0;
}

/* One whose postmaster has died passes for a postmaster itself. */
pid_t processes_find_checkpointer(const struct processes *processes, pid_t postmaster)
{
    for (const struct process *p = processes->all; p < processes->all + processes->count; p++)
        if (p->parent == postmaster && is_checkpointer(p->pid))
            return p->pid;
    return is_checkpointer(postmaster) ? postmaster : 0;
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
