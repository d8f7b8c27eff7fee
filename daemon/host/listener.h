/* A listening UNIX socket in the runtime directory. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>
#include <systemd/sd-event.h>

#include "core/measure/backlog.h"

/* The socket's name in the filesystem. A job may work on a copy. */
struct socket_file {
    struct sockaddr_un address;
    int type;
    mode_t mode;
    gid_t group;
    struct file_id id; /* no other file can get it while the socket is open */
};

/* Has it been deleted, or has another file taken its place? */
bool socket_file_is_lost(const struct socket_file *file);

/* Returns a listening descriptor, and sets the id. Errors are logged. */
int socket_file_create(struct socket_file *file);

struct listener {
    struct socket_file file;
    sd_event_source *source;
    void (*on_client)(void *context, int fd); /* takes over the descriptor */
    void *context;
};

/* Set the last two fields first. `group` may be -1. Errors are logged. */
int listener_open(struct listener *listener, sd_event *event, const char *directory,
                  const char *name, int type, mode_t mode, gid_t group);

/* Takes over `fd`, which is that file's, in place of any socket that it had. Errors are logged. */
int listener_adopt(struct listener *listener, sd_event *event, const struct socket_file *file,
                   int fd);
void listener_close(struct listener *listener);

/* The source takes over the descriptor. On failure it is closed, and NULL returned. */
sd_event_source *watch_socket(sd_event *event, int fd, sd_event_io_handler_t handler,
                              void *userdata);
