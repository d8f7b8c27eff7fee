#include "own_directories.h"

#include <sched.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"
#include "daemon/state/locks.h"

/* A second apart. One may fail because the directory is still being deleted. */
#define MAX_FAILURES 3

struct check {
    struct own_directories *own;
    struct own_directory *held; /* its lock_fd is the job's */
    char *directory;
    struct {
        struct socket_file file;
        int fd; /* negative unless it has been made anew */
    } sockets[OWN_SOCKETS];
    bool was_lost;
    int error;
};

static void note_loss(struct check *check, const char *name)
{
    if (check->was_lost)
        return;
    log_at(LOG_WARNING, "%s/%s has been deleted or replaced; making anew what is missing there",
           check->directory, name);
    check->was_lost = true;

    /* A socket's mode is set through the umask, which other threads must not see. */
    unshare(CLONE_FS);
}

static void check_runtime_dir(void *job)
{
    struct check *check = job;

    if (lock_is_lost(check->held->lock_fd, check->directory, RUNTIME_LOCK)) {
        note_loss(check, RUNTIME_LOCK);
        check->error = runtime_dir_reclaim(check->directory, &check->held->lock_fd);
    }
    for (size_t i = 0; i < OWN_SOCKETS && check->error == 0; i++) {
        struct socket_file *file = &check->sockets[i].file;
        if (!socket_file_is_lost(file))
            continue;
        note_loss(check, basename(file->address.sun_path));
        if ((check->sockets[i].fd = socket_file_create(file)) < 0)
            check->error = check->sockets[i].fd;
    }
}

/* The directory itself is not made anew: it may be a volume that is to be mounted again. */
static void check_state_dir(void *job)
{
    struct check *check = job;
    int *fd = &check->held->lock_fd, before = *fd;

    if (!lock_is_lost(*fd, check->directory, STATE_LOCK))
        return;
    check->error = state_dir_reclaim(check->directory, fd);
    if (before >= 0 && *fd != before)
        log_at(LOG_WARNING, "%s/" STATE_LOCK " was deleted or replaced, and has been made anew",
               check->directory);
}

static void finish_check(void *job)
{
    CLEANUP(free_memory) struct check *check = job;
    CLEANUP(free_memory) char *directory = check->directory;
    struct own_directories *own = check->own;
    struct own_directory *held = check->held;
    bool is_deaf = false;

    /* A check that was running as the daemon began to stop has taken its sockets for lost. */
    for (size_t i = 0; i < OWN_SOCKETS; i++) {
        if (check->sockets[i].fd >= 0)
            is_deaf |= listener_adopt(own->listeners[i], own->event, &check->sockets[i].file,
                                      check->sockets[i].fd) < 0;
        if (own->is_stopping)
            listener_close(own->listeners[i]);
    }
    if (own->is_stopping)
        return;

    if (check->was_lost)
        write_errors_restore(own->write_errors);

    held->is_being_checked = false;
    held->failures = check->error < 0 ? held->failures + 1 : 0;
    if (held->failures >= MAX_FAILURES || is_deaf) {
        log_at(LOG_ERR, "stopping, since \"%s\" is lost; start ckptd again", directory);
        sd_event_exit(own->event, EXIT_FAILURE);
    }
}

static void start_check(struct own_directories *own, struct pool *pool, struct own_directory *held,
                        const char *directory, job_function *run)
{
    if (held->is_being_checked)
        return;

    struct check *check = must(malloc(sizeof(*check)));
    *check = (struct check){.own = own, .held = held, .directory = must(strdup(directory))};
    for (size_t i = 0; i < OWN_SOCKETS; i++) {
        check->sockets[i].file = own->listeners[i]->file;
        check->sockets[i].fd = -1;
    }
    held->is_being_checked = true;
    pool_add(pool, run, finish_check, check);
}

void own_directories_check(struct own_directories *own, const struct settings *settings,
                           struct pool *pool)
{
    start_check(own, pool, &own->runtime, settings->runtime_dir, check_runtime_dir);
    start_check(own, pool, &own->state, settings->state_dir, check_state_dir);
}
