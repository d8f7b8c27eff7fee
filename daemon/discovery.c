#include "discovery.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "cleanup.h"
#include "control_file.h"
#include "log.h"

void site_free(struct site *site)
{
    for (size_t i = 0; i < site->place_count; i++)
        free(site->places[i].path);
    free(site->places);
    free(site->data_directory);
    free(site->identity);
    free(site->problem);
    *site = (struct site){0};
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

/* Takes over the place's path. */
static int add_place(struct site *site, struct place place)
{
    int r = site->place_count < MAX_PLACES ? place_resolve(&place) : -E2BIG;
    if (r == -E2BIG)
        note(&site->problem, format_message("only %d tablespaces are watched", MAX_PLACES - 2));
    else if (r < 0 && (r != -ENOENT || !place.is_wal))
        note(&site->problem, format_message("cannot watch %s: %s", place.path, advice(r)));
    else if (r == 0 && place.unusable_filesystem)
        note(&site->problem,
             format_message("%s is on %s, where writeback can be neither seen nor steered; ckptd "
                            "leaves it alone",
                            place.path, place.unusable_filesystem));
    if (r < 0) {
        free(place.path);
        return r;
    }
    site->places = grow(site->places, site->place_count, sizeof(place));
    site->places[site->place_count++] = place;
    return 0;
}

static void add_tablespaces(struct site *site, struct place place, int data_fd)
{
    int fd = place_open_directory(data_fd, "pg_tblspc");
    CLEANUP(close_dir) DIR *links = fd < 0 ? NULL : must(fdopendir(fd));

    for (struct dirent *link; links && (link = readdir(links));)
        if (isdigit((unsigned char)link->d_name[0])) {
            place.path = format_message("%s/pg_tblspc/%s", site->data_directory, link->d_name);
            if (add_place(site, place) == -E2BIG)
                return;
        }
}

static void add_places(struct site *site, pid_t pid, uid_t owner)
{
    struct place place = {.path = must(strdup(site->data_directory)), .pid = pid, .owner = owner};
    if (add_place(site, place) < 0)
        return;

    CLEANUP(close_fd) int fd = place_open(&site->places[0]);
    if (fd >= 0 && faccessat(fd, "PG_VERSION", F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0)
        note(&site->problem,
             errno == ENOENT
                 ? format_message("%s has no PG_VERSION; is it the data directory?",
                                  site->data_directory)
                 : format_message("cannot watch %s: %s", site->data_directory, advice(-errno)));

    place = (struct place){.pid = pid, .owner = site->places[0].owner, .is_wal = true};
    place.path = format_message("%s/pg_wal", site->data_directory);
    add_place(site, place);
    place.is_wal = false;
    place.is_tablespace = true;
    if (fd >= 0)
        add_tablespaces(site, place, fd);
}

/* Containers often use one path for different clusters, so there the path is not enough. */
static char *identify(const struct place *data)
{
    struct place from_here = *data;
    struct control control = {0};

    from_here.pid = 0;
    CLEANUP(close_fd) int fd = place_open(&from_here);
    if (fd >= 0)
        return must(strdup(data->path));
    control_file_read(data, &control);
    return format_message("%s, system %" PRIu64 ", inode %" PRIu64, data->path, control.system_id,
                          data->id.inode);
}

/* An impostor gets its own files drained, and a share of their disk. */
static void believe(struct site *site, const struct postmaster *postmaster)
{
    char path[48];
    struct stat process, lock;

    snprintf(path, sizeof(path), "/proc/%d/cwd/postmaster.pid", postmaster->pid);
    if (lstat(path, &lock) < 0)
        return;

    /* Anyone can start a set-user-id program under that name, in a directory such as /tmp. */
    snprintf(path, sizeof(path), "/proc/%d", postmaster->pid);
    if (stat(path, &process) < 0 || !S_ISREG(lock.st_mode) || lock.st_uid != process.st_uid)
        return;

    struct site found = {.data_directory = must(strdup(postmaster->directory))};
    add_places(&found, postmaster->pid, process.st_uid);
    if (found.place_count > 0 && file_id_compare(found.places[0].id, postmaster->id) == 0) {
        found.identity = identify(&found.places[0]);
        site_free(site);
        *site = found;
        return;
    }
    note(&site->problem, found.problem);
    found.problem = NULL;
    site_free(&found);
}

static void find_io_limits(struct site *site, pid_t pid)
{
    for (struct place *each = site->places; each < site->places + site->place_count; each++)
        each->io_limit = each > site->places && each->disk == each[-1].disk
                             ? each[-1].io_limit
                             : io_limit_of(pid, each->disk);
}

static void add_processes(struct site *site, const struct census *census)
{
    for (size_t i = 0; site->place_count > 0 && i < census->postmaster_count; i++) {
        const struct postmaster *postmaster = &census->postmasters[i];
        if (site->checkpointer || file_id_compare(postmaster->id, site->places[0].id) != 0)
            continue;
        site->checkpointer = processes_find_checkpointer(&census->processes, postmaster->pid);
        find_io_limits(site, postmaster->pid);
    }
}

void site_resolve(struct site *site, const char *data_directory, const struct census *census)
{
    site->data_directory = must(strdup(data_directory));
    add_places(site, 0, (uid_t)-1);
    add_processes(site, census);
}

void site_discover(struct site *site, struct file_id directory, const struct census *census)
{
    for (size_t i = 0; site->place_count == 0 && i < census->postmaster_count; i++)
        if (file_id_compare(census->postmasters[i].id, directory) == 0)
            believe(site, &census->postmasters[i]);
    add_processes(site, census);
}

static void add_postmaster(struct census *census, pid_t pid)
{
    struct postmaster postmaster = {.pid = pid};
    char path[32], directory[PATH_MAX] = "";

    int r = working_directory_of(pid, &postmaster.id);
    if (r == -EACCES)
        note(
            &census->problem,
            format_message("PostgreSQL runs as process %d, but ckptd may not look at it; run ckptd "
                           "as its service or as root, or name the cluster in ckptd.ini",
                           pid));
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
    int r = processes_list(&census->processes);
    if (r < 0)
        census->problem = format_message("cannot look for clusters in /proc: %s", strerror(-r));
    for (size_t i = 0; i < census->processes.count; i++)
        if (process_is_postmaster(&census->processes, census->processes.all[i]))
            add_postmaster(census, census->processes.all[i].pid);
}

void census_free(struct census *census)
{
    for (size_t i = 0; i < census->postmaster_count; i++)
        free(census->postmasters[i].directory);
    free(census->postmasters);
    free(census->processes.all);
    free(census->problem);
}
