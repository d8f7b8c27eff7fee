#include "listener.h"

#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "cleanup.h"
#include "log.h"

sd_event_source *watch_socket(sd_event *event, int fd, sd_event_io_handler_t handler,
                              void *userdata)
{
    sd_event_source *source = NULL;

    if (sd_event_add_io(event, &source, fd, EPOLLIN, handler, userdata) < 0)
        close(fd);
    else
        sd_event_source_set_io_fd_own(source, true);
    return source;
}

static int on_connection(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct listener *listener = userdata;
    int client = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (client >= 0)
        listener->on_client(listener->context, client);
    return 0;
}

int listener_open(struct listener *listener, sd_event *event, const char *directory,
                  const char *name, int type, mode_t mode, gid_t group)
{
    char *path = listener->address.sun_path;

    listener->address.sun_family = AF_UNIX;
    snprintf(path, sizeof(listener->address.sun_path), "%s/%s", directory, name);
    unlink(path); /* the directory's lock is ours, so this is a dead daemon's */

    /* The filter denies chmod, so the mode is set through the umask. */
    CLEANUP(close_fd) int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t old_mask = umask(~mode & 0777);
    bool bound =
        fd >= 0 && bind(fd, (struct sockaddr *)&listener->address, sizeof(listener->address)) == 0;
    umask(old_mask);
    if (!bound || (chown(path, (uid_t)-1, group) < 0 && errno != EPERM && errno != EINVAL) ||
        listen(fd, SOMAXCONN) < 0)
        return log_failure(-errno, "cannot listen on %s: %s", path, strerror(errno));

    listener->source = watch_socket(event, take_fd(&fd), on_connection, listener);
    if (!listener->source)
        return log_failure(-ENOMEM, "cannot watch %s", path);

    /* Those who only connect, however fast, take turns with ckptd.sock's clients, after pacing. */
    return sd_event_source_set_priority(listener->source, SD_EVENT_PRIORITY_IDLE);
}

void listener_close(struct listener *listener)
{
    if (listener->source)
        unlink(listener->address.sun_path);
    listener->source = sd_event_source_disable_unref(listener->source);
}
