/* A listening UNIX socket in the runtime directory. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>
#include <systemd/sd-event.h>

struct listener {
    struct sockaddr_un address;
    sd_event_source *source;
    void (*on_client)(void *context, int fd); /* takes over the descriptor */
    void *context;
};

/* Set the last two fields first. `group` may be -1. Errors are logged. */
int listener_open(struct listener *listener, sd_event *event, const char *directory,
                  const char *name, int type, mode_t mode, gid_t group);
void listener_close(struct listener *listener);

/* The source takes over the descriptor. On failure it is closed, and NULL returned. */
sd_event_source *watch_socket(sd_event *event, int fd, sd_event_io_handler_t handler,
                              void *userdata);
