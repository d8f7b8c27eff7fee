#include "listener.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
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

static bool is_ours(const struct socket_file *file)
{
    struct stat st;

    errno = 0;
    return lstat(file->address.sun_path, &st) == 0 &&
           file_id_compare(file->id, (struct file_id){st.st_dev, st.st_ino}) == 0;
}

/* Any other error says nothing of the file. */
bool socket_file_is_lost(const struct socket_file *file)
{
    return !is_ours(file) && (errno == 0 || errno == ENOENT || errno == ENOTDIR);
}

static bool has_listener(const struct socket_file *file)
{
    CLEANUP(close_fd) int fd = socket(AF_UNIX, file->type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    return connect(fd, (const struct sockaddr *)&file->address, sizeof(file->address)) == 0 ||
           errno == EAGAIN || errno == EPROTOTYPE;
}

int socket_file_create(struct socket_file *file)
{
    const char *path = file->address.sun_path;
    struct stat st;

    /* The directory's lock is ours, but another daemon may hold one that has been deleted. */
    if (has_listener(file))
        return log_failure(-EADDRINUSE,
                           "another process listens on %s; stop it, or choose another runtime_dir",
                           path);
    unlink(path);

    /* The filter denies chmod, so the mode is set through the umask. */
    CLEANUP(close_fd) int fd = socket(AF_UNIX, file->type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t old_mask = umask(~file->mode & 0777);
    bool bound = fd >= 0 && bind(fd, (struct sockaddr *)&file->address, sizeof(file->address)) == 0;
    umask(old_mask);
    if (!bound || (chown(path, (uid_t)-1, file->group) < 0 && errno != EPERM && errno != EINVAL) ||
        listen(fd, SOMAXCONN) < 0 || lstat(path, &st) < 0)
        return log_failure(-errno, "cannot listen on %s: %s", path, strerror(errno));

    file->id = (struct file_id){st.st_dev, st.st_ino};
    return take_fd(&fd);
}

int listener_adopt(struct listener *listener, sd_event *event, const struct socket_file *file,
                   int fd)
{
    sd_event_source_disable_unref(listener->source);
    listener->file = *file;
    listener->source = watch_socket(event, fd, on_connection, listener);
    if (!listener->source)
        return log_failure(-ENOMEM, "cannot watch %s", file->address.sun_path);

    /* Those who only connect, however fast, take turns with ckptd.sock's clients, after pacing. */
    return sd_event_source_set_priority(listener->source, SD_EVENT_PRIORITY_IDLE);
}

int listener_open(struct listener *listener, sd_event *event, const char *directory,
                  const char *name, int type, mode_t mode, gid_t group)
{
    struct socket_file file = {
        .address.sun_family = AF_UNIX, .type = type, .mode = mode, .group = group};

    snprintf(file.address.sun_path, sizeof(file.address.sun_path), "%s/%s", directory, name);
    int fd = socket_file_create(&file);
    return fd < 0 ? fd : listener_adopt(listener, event, &file, fd);
}

void listener_close(struct listener *listener)
{
    if (listener->source && is_ours(&listener->file))
        unlink(listener->file.address.sun_path);
    listener->source = sd_event_source_disable_unref(listener->source);
}
