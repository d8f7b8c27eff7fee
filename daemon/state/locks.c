#include "locks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"

static int open_directory(const char *key, const char *path, mode_t mode)
{
    mode_t old_mask = umask(0);
    int r = mkdir(path, mode);
    umask(old_mask);
    if (r < 0 && errno != EEXIST)
        return log_failure(-errno,
                           "cannot create %s \"%s\": %s; create it, or choose another in "
                           "ckptd.ini",
                           key, path, strerror(errno));

    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
        return log_failure(-errno,
                           "cannot write to %s \"%s\": %s; run ckptd as its service, or "
                           "choose another in ckptd.ini",
                           key, path, strerror(errno));
    return take_fd(&fd);
}

/* Only the daemon's user can open the file, so nobody else can keep the daemon from starting. */
static int take_lock(const char *directory, const char *name, int *lock_fd)
{
    CLEANUP(free_memory) char *path = format_message("%s/%s", directory, name);
    CLEANUP(close_fd) int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    close_fd(lock_fd);
    *lock_fd = take_fd(&fd);
    return 0;
}

bool lock_is_lost(int fd, const char *directory, const char *name)
{
    CLEANUP(free_memory) char *path = format_message("%s/%s", directory, name);
    struct stat held, named;

    if (fd < 0)
        return true;
    if (lstat(path, &named) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return fstat(fd, &held) == 0 && (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

static int refuse_shared(const char *key, const char *path)
{
    return log_failure(-EWOULDBLOCK, "another ckptd is using \"%s\"; stop it, or choose another %s",
                       path, key);
}

static int create_runtime_dir(const char *path)
{
    struct stat st;

    CLEANUP(close_fd) int fd = open_directory("runtime_dir", path, 0755);
    if (fd < 0)
        return fd;
    if (fstat(fd, &st) == 0 && (st.st_mode & (S_IWGRP | S_IWOTH)))
        log_at(LOG_WARNING,
               "others can write to \"%s\", so the module will not trust its socket; "
               "run chmod go-w on it",
               path);
    return 0;
}

static int lock_runtime_dir(const char *path, int *fd)
{
    int r = take_lock(path, RUNTIME_LOCK, fd);

    if (r == -EWOULDBLOCK)
        return refuse_shared("runtime_dir", path);
    if (r < 0)
        log_at(LOG_ERR, "cannot lock \"%s/" RUNTIME_LOCK "\": %s; remove it", path, strerror(-r));
    return r;
}

int runtime_dir_reclaim(const char *path, int *fd)
{
    int r = create_runtime_dir(path);
    return r < 0 ? r : lock_runtime_dir(path, fd);
}

int state_dir_reclaim(const char *path, int *fd)
{
    return take_lock(path, STATE_LOCK, fd) == -EWOULDBLOCK ? refuse_shared("state_dir", path) : 0;
}

int locks_claim(const struct settings *settings, int *runtime_fd, int *state_fd)
{
    int r = create_runtime_dir(settings->runtime_dir);
    if (r < 0)
        return r;
    CLEANUP(close_fd) int fd = open_directory("state_dir", settings->state_dir, 0700);
    if (fd < 0)
        return fd;

    /* This comes first, so that a daemon whose runtime_dir has just been deleted gets it back. */
    r = take_lock(settings->state_dir, STATE_LOCK, state_fd);
    if (r == -EWOULDBLOCK)
        return refuse_shared("state_dir", settings->state_dir);

    /* A full disk must not stop the pacing. */
    if (r < 0)
        log_at(LOG_WARNING, "cannot lock \"%s/" STATE_LOCK "\": %s; carrying on without, for now",
               settings->state_dir, strerror(-r));
    return lock_runtime_dir(settings->runtime_dir, runtime_fd);
}
