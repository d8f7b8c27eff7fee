#include "processes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "sysfs.h"

/* The kernel's flag for a process that has run no program since it was forked. */
#define PF_FORKNOEXEC 0x40

/* The inode that the kernel gives it. */
#define FIRST_PID_NAMESPACE 0xeffffffc

#define TITLE_BYTES 256

/* A checkpointer and a background writer. Few other programs have even one such child. */
#define MIN_CHILDREN 2

bool is_usual_server_name(const char *name)
{
    return strcmp(name, "postgres") == 0 || strcmp(name, "postmaster") == 0;
}

/* /proc/PID/stat begins "PID (name) state PARENT group SESSION terminal group FLAGS". */
static bool read_process(pid_t pid, struct process *process)
{
    char path[32], text[192];
    long field[6];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    read_text(AT_FDCWD, path, text, sizeof(text));
    char *name = strchr(text, '('), *name_end = strrchr(text, ')');
    if (!name || !name_end || name_end < name || strlen(name_end) < strlen(") S 1"))
        return false;
    char *next = name_end + strlen(") S");
    for (size_t i = 0; i < LENGTH(field); i++)
        field[i] = strtol(next, &next, 10);
    *process = (struct process){.pid = pid,
                                .parent = (pid_t)field[0],
                                .is_fork = field[5] & PF_FORKNOEXEC,
                                .leads_session = field[2] == pid};
    snprintf(process->name, sizeof(process->name), "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

static bool is_server_child(const struct process *child, const struct process *parent)
{
    return child->is_fork && strcmp(child->name, parent->name) == 0 &&
           (child->leads_session || is_usual_server_name(child->name));
}

static int compare_ids(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

static const struct process *parent_of(const struct processes *processes,
                                       const struct process *child)
{
    return bsearch(&(struct process){.pid = child->parent}, processes->all, processes->count,
                   sizeof(*child), compare_ids);
}

static struct processes servers_among(const struct processes *every)
{
    CLEANUP(free_memory) size_t *children = must(calloc(every->count, sizeof(*children)));
    struct processes servers = {0};

    for (size_t i = 0; i < every->count; i++) {
        const struct process *parent = parent_of(every, &every->all[i]);
        if (parent && is_server_child(&every->all[i], parent))
            children[parent - every->all]++;
    }
    for (size_t i = 0; i < every->count; i++) {
        const struct process *each = &every->all[i], *parent = parent_of(every, each);
        if (is_usual_server_name(each->name) || children[i] >= MIN_CHILDREN ||
            (parent && is_server_child(each, parent) &&
             children[parent - every->all] >= MIN_CHILDREN)) {
            servers.all = grow(servers.all, servers.count, sizeof(*each));
            servers.all[servers.count++] = *each;
        }
    }
    return servers;
}

int processes_list(struct processes *processes)
{
    CLEANUP(close_dir) DIR *proc = opendir("/proc");
    struct processes every = {0};

    *processes = (struct processes){0};
    if (!proc)
        return -errno;
    for (struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct process process;
        if (pid <= 0 || !read_process(pid, &process))
            continue;
        every.all = grow(every.all, every.count, sizeof(process));
        every.all[every.count++] = process;
    }
    if (every.all) {
        qsort(every.all, every.count, sizeof(struct process), compare_ids);
        *processes = servers_among(&every);
    }
    free(every.all);
    return 0;
}

/* Its parent may be there by its shape alone, as a supervisor that forks could be. */
bool process_is_postmaster(const struct processes *processes, struct process process)
{
    const struct process *parent = parent_of(processes, &process);

    return !parent || !(is_usual_server_name(parent->name) || is_server_child(&process, parent));
}

/* Its title is "PRODUCT: [CLUSTER: ]KIND [what it does]". Returns that last part, or NULL. */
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

    return read_process(pid, &process) && read_process(process.parent, &parent) &&
           is_server_child(&process, &parent) && has_title(pid, kind);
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
    if (strncmp(title + strcspn(title, ": "), ": ", strlen(": ")) != 0)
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

bool thread_is_idle_or_gone(pid_t thread)
{
    char path[32], text[192];
    struct stat namespace;

    if (stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != FIRST_PID_NAMESPACE)
        return false;
    snprintf(path, sizeof(path), "/proc/%d/stat", thread);
    int r = read_text(AT_FDCWD, path, text, sizeof(text));
    const char *name_end = strrchr(text, ')');
    return r == -ENOENT || (name_end && strncmp(name_end, ") S", strlen(") S")) == 0);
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
