#include "client.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/json.h"

int client_timeout_seconds = 10;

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
    case ENOMEM:
        return "out of memory for ckptd's answer";
    default:
        return strerror(error);
    }
}

/* With no `cause`, errno is explained. */
static void *fail(char **error, const char *socket_path, const char *cause)
{
    int saved = errno;

    if (!cause && saved == EAGAIN)
        *error =
            format_message("%s: ckptd did not answer within %d s; see \"systemctl status ckptd\"",
                           socket_path, client_timeout_seconds);
    else
        *error = format_message("%s: %s", socket_path, cause ?: explain(saved));
    errno = saved;
    return NULL;
}

json_t *request_for(const char *method)
{
    return OBJECT({"method", field_text(method)});
}

FILE *client_open(const char *socket_path, json_t *request, char **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = client_timeout_seconds};
    CLEANUP(free_memory) char *line = object_as_line(request);

    json_decref(request);
    if (!*socket_path || strlen(socket_path) >= sizeof(address.sun_path))
        return fail(error, socket_path, "a socket's path has from 1 to 107 bytes");
    memcpy(address.sun_path, socket_path, strlen(socket_path));

    struct stat st;
    if (stat(socket_path, &st) == 0 && !S_ISSOCK(st.st_mode))
        return fail(error, socket_path,
                    "this is no socket; name the ckptd.sock in ckptd's runtime_dir");

    CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        send(fd, line, strlen(line), MSG_NOSIGNAL) < 0)
        return fail(error, socket_path, NULL);
    return must(fdopen(take_fd(&fd), "r"));
}

json_t *client_read(const char *socket_path, FILE *stream, char **error)
{
    CLEANUP(free_memory) char *line = NULL;
    size_t room = 0;

    clearerr(stream);
    errno = 0;
    ssize_t length = getline(&line, &room, stream);
    if (ferror(stream) || (length < 0 && errno == ENOMEM))
        return fail(error, socket_path, NULL);
    if (length <= 0 || line[length - 1] != '\n')
        return fail(error, socket_path,
                    "ckptd has stopped, or closed the connection because this end fell behind");

    /* Jansson's own error does not tell a lack of memory from bad syntax. */
    errno = 0;
    json_auto_t *reply = json_loads(line, 0, NULL);
    if (!reply && errno == ENOMEM)
        return fail(error, socket_path, NULL);
    if (!json_is_object(reply))
        return fail(error, socket_path, "the answer is not ckptd's");

    const char *refusal = json_string_value(json_object_get(reply, "error"));
    if (!refusal)
        return json_incref(reply);
    *error = must(strdup(refusal));
    return NULL;
}

json_t *client_call(const char *socket_path, json_t *request, char **error)
{
    CLEANUP(close_file) FILE *stream = client_open(socket_path, request, error);
    json_auto_t *reply = stream ? client_read(socket_path, stream, error) : NULL;

    if (reply && !json_is_integer(json_object_get(reply, "protocol")))
        return fail(error, socket_path, "the answer is not ckptd's");
    return json_incref(reply);
}
