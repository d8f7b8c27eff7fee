#include "layout.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/host/flusher.h"
#include "daemon/host/log.h"
#include "daemon/host/pg_control.h"

void layout_free(struct layout *layout)
{
    for (size_t i = 0; i < layout->dir_count; i++)
        free(layout->dirs[i].path);
    free(layout->dirs);
    free(layout->data_directory);
    free(layout->identity);
    free(layout->problem);
    *layout = (struct layout){0};
}

bool layout_has(const struct layout *layout, const struct directory *dir)
{
    for (size_t i = 0; i < layout->dir_count; i++) {
        const struct directory *other = &layout->dirs[i];
        if (file_id_compare(other->id, dir->id) == 0 && other->pid == dir->pid &&
            other->owner == dir->owner && other->is_wal == dir->is_wal &&
            strcmp(other->path, dir->path) == 0 &&
            io_limits_equal(&other->io_limit, &dir->io_limit))
            return true;
    }
    return false;
}

/* The first problem is the one to report. */
static void note(char **problem, char *message)
{
    if (*problem)
        free(message);
    else
        *problem = message;
}

static const char *advice(int error)
{
    return error == -EACCES  ? "Permission denied; run ckptd as its service, or as root"
           : error == -EPERM ? "it does not belong to the cluster's user"
                             : strerror(-error);
}

/* Takes over the directory's path. */
static int add_directory(struct layout *layout, struct directory dir)
{
    int r = layout->dir_count < MAX_DIRECTORIES ? directory_resolve(&dir) : -E2BIG;
    if (r == -E2BIG)
        note(&layout->problem,
             format_message("only %d tablespaces are watched", MAX_DIRECTORIES - 2));
    else if (r < 0 && (r != -ENOENT || !dir.is_wal))
        note(&layout->problem, format_message("cannot watch %s: %s", dir.path, advice(r)));
    else if (r == 0 && dir.unusable_filesystem)
        note(&layout->problem,
             format_message("%s is on %s, where writeback can be neither seen nor steered; ckptd "
                            "leaves it alone",
                            dir.path, dir.unusable_filesystem));
    if (r < 0) {
        free(dir.path);
        return r;
    }
    layout->dirs = grow(layout->dirs, layout->dir_count, sizeof(dir));
    layout->dirs[layout->dir_count++] = dir;
    return 0;
}

static void add_tablespaces(struct layout *layout, struct directory dir, int data_fd)
{
    int fd = directory_open_below(data_fd, "pg_tblspc");
    CLEANUP(close_dir) DIR *links = fd < 0 ? NULL : must(fdopendir(fd));

    for (struct dirent *link; links && (link = readdir(links));)
        if (isdigit((unsigned char)link->d_name[0])) {
            dir.path = format_message("%s/pg_tblspc/%s", layout->data_directory, link->d_name);
            if (add_directory(layout, dir) == -E2BIG)
                return;
        }
}

static void add_directories(struct layout *layout, pid_t pid, uid_t owner)
{
    struct directory dir = {
        .path = must(strdup(layout->data_directory)), .pid = pid, .owner = owner};
    if (add_directory(layout, dir) < 0)
        return;

    CLEANUP(close_fd) int fd = directory_open(&layout->dirs[0]);
    if (fd >= 0 && faccessat(fd, "PG_VERSION", F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0)
        note(&layout->problem,
             errno == ENOENT
                 ? format_message("%s has no PG_VERSION; is it the data directory?",
                                  layout->data_directory)
                 : format_message("cannot watch %s: %s", layout->data_directory, advice(-errno)));

    dir = (struct directory){.pid = pid, .owner = layout->dirs[0].owner, .is_wal = true};
    dir.path = format_message("%s/pg_wal", layout->data_directory);
    add_directory(layout, dir);
    dir.is_wal = false;
    dir.is_tablespace = true;
    if (fd >= 0)
        add_tablespaces(layout, dir, fd);
}

/* Containers often use one path for different clusters, so there the path is not enough. */
static char *identify(const struct directory *data)
{
    struct directory from_here = *data;
    struct pg_control control = {0};

    from_here.pid = 0;
    CLEANUP(close_fd) int fd = directory_open(&from_here);
    if (fd >= 0)
        return must(strdup(data->path));
    pg_control_read(data, &control);
    return format_message("%s, system %" PRIu64 ", inode %" PRIu64, data->path, control.system_id,
                          data->id.inode);
}

static void note_forbidden(char **problem, pid_t pid, const char *program)
{
    if (is_usual_server_name(program))
        note(problem,
             format_message("PostgreSQL runs as process %d, but ckptd may not look at it; "
                            "run ckptd as its service or as root, or name the cluster in ckptd.ini",
                            pid));
}

/* An impostor gets its own files drained, and a share of their disk. */
static void believe(struct layout *layout, const struct postmaster *postmaster)
{
    char path[48];
    struct stat process, lock;

    snprintf(path, sizeof(path), "/proc/%d/cwd/postmaster.pid", postmaster->pid);
    if (lstat(path, &lock) < 0) {
        if (errno == EACCES)
            note_forbidden(&layout->problem, postmaster->pid, postmaster->program);
        return;
    }

    /* Anyone can start a set-user-id program under that name, in a directory such as /tmp. */
    snprintf(path, sizeof(path), "/proc/%d", postmaster->pid);
    if (stat(path, &process) < 0 || !S_ISREG(lock.st_mode) || lock.st_uid != process.st_uid)
        return;

    struct layout found = {.data_directory = must(strdup(postmaster->directory))};
    add_directories(&found, postmaster->pid, process.st_uid);
    if (found.dir_count > 0 && file_id_compare(found.dirs[0].id, postmaster->id) == 0) {
        found.identity = identify(&found.dirs[0]);
        layout_free(layout);
        *layout = found;
        return;
    }
    note(&layout->problem, found.problem);
    found.problem = NULL;
    layout_free(&found);
}

static void find_limits(struct layout *layout, pid_t pid)
{
    char cgroup[CGROUP_PATH_BYTES];

    cgroup_of(pid, cgroup);
    if (cgroup_limits_memory(cgroup))
        memcpy(layout->memory_cgroup, cgroup, sizeof(cgroup));
    for (struct directory *each = layout->dirs; each < layout->dirs + layout->dir_count; each++)
        each->io_limit = each > layout->dirs && each->disk == each[-1].disk
                             ? each[-1].io_limit
                             : io_limit_of(cgroup, each->disk);
}

static void add_processes(struct layout *layout, const struct census *census)
{
    for (size_t i = 0; layout->dir_count > 0 && i < census->postmaster_count; i++) {
        const struct postmaster *postmaster = &census->postmasters[i];
        if (layout->checkpointer || file_id_compare(postmaster->id, layout->dirs[0].id) != 0)
            continue;
        layout->checkpointer = processes_find_checkpointer(&census->processes, postmaster->pid);
        if (layout->checkpointer)
            snprintf(layout->program, sizeof(layout->program), "%s", postmaster->program);
        find_limits(layout, postmaster->pid);
    }
}

void layout_resolve(struct layout *layout, const char *data_directory, const struct census *census)
{
    layout->data_directory = must(strdup(data_directory));
    add_directories(layout, 0, (uid_t)-1);
    add_processes(layout, census);
}

void layout_discover(struct layout *layout, struct file_id directory, const struct census *census)
{
    for (size_t i = 0; layout->dir_count == 0 && i < census->postmaster_count; i++)
        if (file_id_compare(census->postmasters[i].id, directory) == 0)
            believe(layout, &census->postmasters[i]);
    add_processes(layout, census);
}

static void add_postmaster(struct census *census, const struct process *process)
{
    pid_t pid = process->pid;
    struct postmaster postmaster = {.pid = pid, .program = process->name};
    char path[32], directory[PATH_MAX] = "";

    int r = working_directory_of(pid, &postmaster.id);
    if (r == -EACCES)
        note_forbidden(&census->problem, pid, process->name);
    snprintf(path, sizeof(path), "/proc/%d/cwd", pid);
    if (r < 0 || readlink(path, directory, sizeof(directory) - 1) < 0)
        return;

    postmaster.directory = must(strdup(directory));
    census->postmasters = grow(census->postmasters, census->postmaster_count, sizeof(postmaster));
    census->postmasters[census->postmaster_count++] = postmaster;
}

void census_take(struct census *census)
{
    *census = (struct census){0};
    int r = census->error = processes_list(&census->processes);
    if (r < 0)
        census->problem = format_message("cannot look for clusters in /proc: %s", strerror(-r));
    for (size_t i = 0; i < census->processes.count; i++)
        if (process_is_postmaster(&census->processes, census->processes.all[i]))
            add_postmaster(census, &census->processes.all[i]);
}

void census_free(struct census *census)
{
    for (size_t i = 0; i < census->postmaster_count; i++)
        free(census->postmasters[i].directory);
    free(census->postmasters);
    free(census->processes.all);
    free(census->problem);
}
