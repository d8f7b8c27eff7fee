#include "client.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/cleanup.h"
#include "daemon/text.h"

#define TIMEOUT_SECONDS 10

static json_t *complain(const char *socket_path, const char *cause)
{
    CLEANUP(free_memory) char *path = text_as_printable(socket_path);
    CLEANUP(free_memory) char *text = text_as_printable(cause);

    fprintf(stderr, "ckptctl: %s: %s\n", path, text);
    return NULL;
}

static const char *explain(int error)
{
    switch (error) {
    case ENOENT:
    case ECONNREFUSED:
        return "ckptd is not running; start it with \"systemctl start ckptd\", or name its socket "
               "with --socket";
    case EACCES:
        return "permission denied; use sudo, or join the group ckptd";
    case EPROTOTYPE:
        return "this socket is not for ckptctl; use the ckptd.sock beside it";
    case EAGAIN:
        return "ckptd did not answer within 10 s; see \"systemctl status ckptd\"";
    default:
        return strerror(error);
    }
}

json_t *client_call(const char *socket_path, const char *method)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    char request[64];
    size_t length = (size_t)snprintf(request, sizeof(request), "{\"method\":\"%s\"}\n", method);

    if (!*socket_path || strlen(socket_path) >= sizeof(address.sun_path))
        return complain(socket_path, "a socket's path has from 1 to 107 bytes");
    memcpy(address.sun_path, socket_path, strlen(socket_path));

    struct stat st;
    if (stat(socket_path, &st) == 0 && !S_ISSOCK(st.st_mode))
        return complain(socket_path,
                        "this is no socket; name the ckptd.sock in ckptd's runtime_dir");

    CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        send(fd, request, length, MSG_NOSIGNAL) < 0)
        return complain(socket_path, explain(errno));

    CLEANUP(close_file) FILE *stream = must(fdopen(take_fd(&fd), "r"));
    json_auto_t *reply = json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);
    if (ferror(stream))
        return complain(socket_path, explain(errno));
    if (!json_is_integer(json_object_get(reply, "protocol")))
        return complain(socket_path, "the answer is missing, or is not ckptd's");

    const char *refusal = json_string_value(json_object_get(reply, "error"));
    return refusal ? complain(socket_path, refusal) : json_incref(reply);
}
