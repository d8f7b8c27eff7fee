#include "directories.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "cleanup.h"
#include "log.h"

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

int directories_claim(const struct settings *settings, int *lock_fd)
{
    struct stat st;

    CLEANUP(close_fd) int directory_fd = open_directory("runtime_dir", settings->runtime_dir, 0755);
    if (directory_fd < 0)
        return directory_fd;
    if (fstat(directory_fd, &st) == 0 && (st.st_mode & (S_IWGRP | S_IWOTH)))
        log_at(LOG_WARNING,
               "others can write to \"%s\", so the module will not trust its socket; "
               "run chmod go-w on it",
               settings->runtime_dir);

    /* Only the daemon's user can open it, so nobody else can keep the daemon from starting. */
    *lock_fd = openat(directory_fd, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*lock_fd < 0)
        return log_failure(-errno, "cannot open \"%s/lock\": %s; remove it", settings->runtime_dir,
                           strerror(errno));
    if (flock(*lock_fd, LOCK_EX | LOCK_NB) < 0)
        return log_failure(-errno,
                           "another ckptd is using \"%s\"; stop it, or choose another "
                           "runtime_dir",
                           settings->runtime_dir);

    CLEANUP(close_fd) int state_fd = open_directory("state_dir", settings->state_dir, 0700);
    return MIN(state_fd, 0);
}
