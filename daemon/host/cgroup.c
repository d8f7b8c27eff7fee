#include "cgroup.h"

#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "log.h"
#include "sysfs.h"

#define HIERARCHY "/sys/fs/cgroup"

/* Some hundreds of disks. */
#define TABLE_BYTES 32768

/* A deeper tree is walked too, but more slowly. */
#define OPEN_DIRECTORIES 8

/* What follows the label, up to the end of the first line that begins with it. */
static const char *line_after(const char *text, const char *label, size_t *length)
{
    for (const char *line = text; *line; line += *length + (line[*length] == '\n')) {
        *length = strcspn(line, "\n");
        if (strncmp(line, label, strlen(label)) == 0) {
            *length -= strlen(label);
            return line + strlen(label);
        }
    }
    return NULL;
}

uint64_t cgroup_io_value(const char *text, dev_t disk, const char *key)
{
    char label[32];
    size_t length;

    snprintf(label, sizeof(label), "%u:%u ", major(disk), minor(disk));
    const char *line = line_after(text, label, &length);
    snprintf(label, sizeof(label), "%s=", key);
    const char *found = line ? memmem(line, length, label, strlen(label)) : NULL;
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static double pages_a_second(struct capacity writes)
{
    return fmin(writes.iops ?: INFINITY, (writes.bytes_per_second ?: INFINITY) / PAGE_BYTES);
}

static void tighten(struct io_limit *limit, const char *directory, dev_t disk)
{
    CLEANUP(free_memory) char *path = format_message("%s/io.max", directory);
    char table[TABLE_BYTES];

    read_text(AT_FDCWD, path, table, sizeof(table));
    for (; table[0] && disk; disk = disk_only_below(disk)) {
        struct capacity writes = {(double)cgroup_io_value(table, disk, "wiops"),
                                  (double)cgroup_io_value(table, disk, "wbps")};
        struct stat st;
        if (pages_a_second(writes) >= pages_a_second(limit->writes) || stat(directory, &st) < 0)
            continue;
        *limit = (struct io_limit){.disk = disk, .writes = writes, .inode = st.st_ino};
        snprintf(limit->directory, sizeof(limit->directory), "%s", directory);
    }
}

/* From the root of the daemon's cgroup namespace. False if there is none, or it is too long. */
static bool read_path(pid_t pid, char path[CGROUP_PATH_BYTES])
{
    CLEANUP(free_memory) char *file = format_message("/proc/%d/cgroup", pid);
    char text[4096];
    size_t length;

    read_text(AT_FDCWD, file, text, sizeof(text));
    const char *found = line_after(text, "0::", &length);
    return found &&
           snprintf(path, CGROUP_PATH_BYTES, "%.*s", (int)length, found) < CGROUP_PATH_BYTES;
}

static bool holds_daemon(const char *directory)
{
    CLEANUP(free_memory) char *path = format_message("%s/cgroup.procs", directory);
    CLEANUP(close_file) FILE *members = fopen(path, "re");
    char line[32];

    while (members && fgets(line, sizeof(line), members))
        if (strtol(line, NULL, 10) == getpid())
            return true;
    return false;
}

/* Where in HIERARCHY the root of the daemon's namespace is. Empty if that is not known. */
static char namespace_root[CGROUP_PATH_BYTES];

static int note_root(const char *directory, const struct stat *st, int kind, struct FTW *where)
{
    char own[CGROUP_PATH_BYTES];

    if (kind != FTW_D || !holds_daemon(directory) || !read_path(getpid(), own))
        return 0;
    size_t length = strlen(directory), below = strcmp(own, "/") == 0 ? 0 : strlen(own);
    if (length < sizeof(namespace_root) && length > strlen(HIERARCHY) + below)
        memcpy(namespace_root, directory, length - below);
    return 1;
}

/* The kernel does not tell a process where that is, so the daemon looks for itself. */
static void find_namespace_root(void)
{
    nftw(HIERARCHY, note_root, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
    if (!namespace_root[0])
        log_at(LOG_WARNING, "a server is outside ckptd's cgroup namespace, so its limits cannot be "
                            "seen; mount the host's " HIERARCHY " at that path, read-only");
}

static bool leads_up(const char *path)
{
    return strncmp(path, "/../", strlen("/../")) == 0 || strcmp(path, "/..") == 0;
}

void cgroup_of(pid_t pid, char directory[CGROUP_PATH_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char path[CGROUP_PATH_BYTES], base[CGROUP_PATH_BYTES] = HIERARCHY;
    const char *rest = path;

    directory[0] = '\0';
    if (!read_path(pid, path))
        return;

    /* As from one container to another. */
    if (leads_up(path)) {
        pthread_once(&once, find_namespace_root);
        memcpy(base, namespace_root, sizeof(base));
    }
    for (; leads_up(rest); rest += strlen("/..")) {
        if (strlen(base) <= strlen(HIERARCHY))
            return;
        cgroup_go_up(base);
    }
    if (snprintf(directory, CGROUP_PATH_BYTES, "%s%s", base, rest) >= CGROUP_PATH_BYTES)
        directory[0] = '\0';
}

bool cgroup_go_up(char *directory)
{
    *strrchr(directory, '/') = '\0';
    return strlen(directory) > strlen(HIERARCHY);
}

struct io_limit io_limit_of(const char *cgroup, dev_t disk)
{
    struct io_limit limit = {0};
    char directory[CGROUP_PATH_BYTES];

    snprintf(directory, sizeof(directory), "%s", cgroup);
    for (bool more = directory[0]; more; more = cgroup_go_up(directory))
        tighten(&limit, directory, disk);
    return limit;
}

bool io_limits_equal(const struct io_limit *a, const struct io_limit *b)
{
    return a->disk == b->disk && a->writes.iops == b->writes.iops &&
           a->writes.bytes_per_second == b->writes.bytes_per_second && a->inode == b->inode;
}

int io_usage_open(const struct io_limit *limit)
{
    CLEANUP(free_memory) char *path = format_message("%s/io.stat", limit->directory);
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

struct work io_usage_read(int fd, dev_t disk)
{
    char table[TABLE_BYTES];

    read_text_again(fd, table, sizeof(table));
    return work_scattered(cgroup_io_value(table, disk, "wios"),
                          cgroup_io_value(table, disk, "wbytes"));
}
