#include "own_directories.h"

#include <sched.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/api/api_socket.h"
#include "daemon/host/log.h"
#include "daemon/pacing/pace_socket.h"
#include "daemon/state/locks.h"
#include "daemon/state/write_errors.h"

/* A second apart. One may fail because the directory is still being deleted. */
#define MAX_FAILURES 3

enum {
    SOCKET_PACE,
    SOCKET_API,
    SOCKETS
};

struct check {
    struct manager *manager;
    struct tenure *tenure; /* its lock_fd is the job's */
    char *directory;
    struct {
        struct socket_file file;
        int fd; /* negative unless it has been made anew */
    } sockets[SOCKETS];
    bool was_lost;
    int error;
};

static struct listener *listener_of(struct manager *m, size_t socket)
{
    return socket == SOCKET_PACE ? pace_socket_listener(m) : api_socket_listener(m);
}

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

    if (lock_is_lost(check->tenure->lock_fd, check->directory, RUNTIME_LOCK)) {
        note_loss(check, RUNTIME_LOCK);
        check->error = runtime_dir_reclaim(check->directory, &check->tenure->lock_fd);
    }
    for (size_t i = 0; i < SOCKETS && check->error == 0; i++) {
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
    int *fd = &check->tenure->lock_fd, before = *fd;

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
    struct manager *m = check->manager;
    struct tenure *tenure = check->tenure;
    bool is_stopping = !m->api_socket, is_deaf = false;

    for (size_t i = 0; i < SOCKETS; i++)
        if (is_stopping)
            close_fd(&check->sockets[i].fd);
        else if (check->sockets[i].fd >= 0)
            is_deaf |= listener_adopt(listener_of(m, i), m->event, &check->sockets[i].file,
                                      check->sockets[i].fd) < 0;
    if (is_stopping)
        return;

    /* One copy of them was in runtime_dir. */
    if (check->was_lost && json_object_size(halts_messages(m)) > 0)
        halts_save(m);

    tenure->is_being_checked = false;
    tenure->failures = check->error < 0 ? tenure->failures + 1 : 0;
    if (tenure->failures >= MAX_FAILURES || is_deaf) {
        log_at(LOG_ERR, "stopping, since \"%s\" is lost; start ckptd again", directory);
        sd_event_exit(m->event, EXIT_FAILURE);
    }
}

static void start_check(struct manager *m, struct tenure *tenure, const char *directory,
                        job_function *run)
{
    if (tenure->is_being_checked)
        return;

    struct check *check = must(malloc(sizeof(*check)));
    *check = (struct check){.manager = m, .tenure = tenure, .directory = must(strdup(directory))};
    for (size_t i = 0; i < SOCKETS; i++) {
        check->sockets[i].file = listener_of(m, i)->file;
        check->sockets[i].fd = -1;
    }
    tenure->is_being_checked = true;
    pool_add(m->poller, run, finish_check, check);
}

void upkeep_tick(struct manager *m)
{
    const struct settings *settings = &m->config.daemon.settings;

    start_check(m, &m->runtime_tenure, settings->runtime_dir, check_runtime_dir);
    start_check(m, &m->state_tenure, settings->state_dir, check_state_dir);
}
