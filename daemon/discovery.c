#include "discovery.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "cleanup.h"
#include "control_file.h"
#include "log.h"
#include "processes.h"

static struct site *add_site(struct discovery *discovery, const char *data_directory)
{
    discovery->sites = grow(discovery->sites, discovery->site_count, sizeof(struct site));
    struct site *site = &discovery->sites[discovery->site_count++];
    *site = (struct site){.data_directory = must(strdup(data_directory))};
    return site;
}

static void free_site(struct site *site)
{
    for (size_t i = 0; i < site->place_count; i++)
        free(site->places[i].path);
    free(site->places);
    free(site->data_directory);
    free(site->identity);
    free(site->problem);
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

static void resolve_site(struct site *site, pid_t pid, uid_t owner)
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

static struct site *site_at(const struct discovery *discovery, struct file_id id)
{
    for (struct site *s = discovery->sites; s < discovery->sites + discovery->site_count; s++)
        if (s->place_count > 0 && file_id_compare(s->places[0].id, id) == 0)
            return s;
    return NULL;
}

/* An impostor gets its own files drained, and a share of their disk. */
static struct site *add_found_site(struct discovery *discovery, pid_t pid, struct file_id id)
{
    char path[48], directory[PATH_MAX] = "";
    struct stat process, lock;

    snprintf(path, sizeof(path), "/proc/%d/cwd/postmaster.pid", pid);
    if (lstat(path, &lock) < 0)
        return NULL;
    snprintf(path, sizeof(path), "/proc/%d/cwd", pid);
    if (readlink(path, directory, sizeof(directory) - 1) < 0)
        return NULL;

    /* Anyone can start a set-user-id program under that name, in a directory such as /tmp. */
    snprintf(path, sizeof(path), "/proc/%d", pid);
    if (stat(path, &process) < 0 || !S_ISREG(lock.st_mode) || lock.st_uid != process.st_uid)
        return NULL;
    if (discovery->site_count == MAX_CLUSTERS) {
        note(&discovery->problem, format_message("only %d clusters are watched", MAX_CLUSTERS));
        return NULL;
    }

    struct site *site = add_site(discovery, directory);
    resolve_site(site, pid, process.st_uid);
    if (site->place_count > 0 && file_id_compare(site->places[0].id, id) == 0) {
        site->identity = identify(&site->places[0]);
        return site;
    }
    note(&discovery->problem, site->problem);
    site->problem = NULL;
    free_site(site);
    discovery->site_count--;
    return NULL;
}

static void find_io_limits(struct site *site, pid_t pid)
{
    for (struct place *each = site->places; each < site->places + site->place_count; each++)
        each->io_limit = each > site->places && each->disk == each[-1].disk
                             ? each[-1].io_limit
                             : io_limit_of(pid, each->disk);
}

static void note_postmaster(struct discovery *discovery, const struct processes *processes,
                            pid_t pid)
{
    struct file_id id = {0};

    int r = working_directory_of(pid, &id);
    if (r == -EACCES && discovery->search)
        note(
            &discovery->problem,
            format_message("PostgreSQL runs as process %d, but ckptd may not look at it; run ckptd "
                           "as its service or as root, or name the cluster in ckptd.ini",
                           pid));
    if (r < 0)
        return;

    struct site *site = site_at(discovery, id);
    if (!site && discovery->search)
        site = add_found_site(discovery, pid, id);
    if (site && !site->checkpointer) {
        site->checkpointer = processes_find_checkpointer(processes, pid);
        find_io_limits(site, pid);
    }
}

void discovery_prepare(struct discovery *discovery, const struct config *config)
{
    *discovery = (struct discovery){.search = config->cluster_count == 0};
    for (size_t i = 0; i < config->cluster_count; i++) {
        struct site *site = add_site(discovery, config->clusters[i].settings.data_directory);
        memcpy(site->name, config->clusters[i].name, sizeof(site->name));
    }
}

void discovery_run(struct discovery *discovery)
{
    for (size_t i = 0; i < discovery->site_count; i++)
        resolve_site(&discovery->sites[i], 0, (uid_t)-1);

    struct processes processes;
    int r = processes_list(&processes);
    if (r < 0 && discovery->search)
        discovery->problem = format_message("cannot look for clusters in /proc: %s", strerror(-r));
    for (size_t i = 0; i < processes.count; i++)
        if (process_is_postmaster(&processes, processes.all[i]))
            note_postmaster(discovery, &processes, processes.all[i].pid);
    free(processes.all);
}

void discovery_free(struct discovery *discovery)
{
    for (size_t i = 0; i < discovery->site_count; i++)
        free_site(&discovery->sites[i]);
    free(discovery->sites);
    free(discovery->problem);
    *discovery = (struct discovery){0};
}
