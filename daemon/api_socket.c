#include "api_socket.h"

#include <grp.h>
#include <string.h>
#include <sys/socket.h>

#include "cleanup.h"
#include "listener.h"
#include "status.h"

#define MAX_REQUEST_BYTES 4096

/* One more pushes out the client that has been quiet for longest. */
#define MAX_CLIENTS 64

/* A client's next request is not read until it has taken the last reply, so it holds just one. */
struct client {
    TAILQ_ENTRY(client) link;
    struct api_socket *api;
    sd_event_source *source;
    char request[MAX_REQUEST_BYTES];
    size_t request_bytes;
    char *reply;
    size_t reply_bytes, sent_bytes;
    bool has_finished; /* nothing more will be read */
};

struct api_socket {
    struct manager *manager;
    struct listener listener;
    TAILQ_HEAD(, client) clients; /* the quietest first */
    size_t client_count;
};

static void drop(struct client *client)
{
    TAILQ_REMOVE(&client->api->clients, client, link);
    client->api->client_count--;
    sd_event_source_disable_unref(client->source);
    free(client->reply);
    free(client);
}

static json_t *refusal(const char *cause)
{
    return json_pack("{si ss}", "protocol", STATUS_PROTOCOL, "error", cause);
}

static json_t *respond(struct manager *m, const char *line, size_t length)
{
    json_auto_t *request = json_loadb(line, length, 0, NULL);
    const char *method = json_string_value(json_object_get(request, "method"));

    if (!method)
        return refusal("a request is a JSON object on one line, such as {\"method\":\"status\"}");
    if (strcmp(method, "status") != 0)
        return refusal("unknown method; this version has \"status\"");
    return status_of(m);
}

static void set_reply(struct client *client, json_t *reply)
{
    client->reply = must(json_dumps(reply, JSON_COMPACT | JSON_REAL_PRECISION(6)));
    client->reply_bytes = strlen(client->reply) + 1;
    client->reply[client->reply_bytes - 1] = '\n';
    client->sent_bytes = 0;
    json_decref(reply);
}

static bool has_whole_request(const struct client *client)
{
    return memchr(client->request, '\n', client->request_bytes) ||
           client->request_bytes == MAX_REQUEST_BYTES ||
           (client->has_finished && client->request_bytes);
}

static void take_request(struct client *client)
{
    const char *end = memchr(client->request, '\n', client->request_bytes);
    size_t length = end ? (size_t)(end + 1 - client->request) : client->request_bytes;

    if (!end && length == MAX_REQUEST_BYTES) {
        set_reply(client, refusal("a request may have at most 4096 bytes"));
        client->has_finished = true;
    } else {
        set_reply(client, respond(client->api->manager, client->request, length));
    }
    client->request_bytes -= length;
    memmove(client->request, client->request + length, client->request_bytes);
}

/* Does one request's work at most, so that no client can keep the event loop to itself. */
static bool serve(struct client *client, int fd)
{
    if (!client->reply && !has_whole_request(client)) {
        ssize_t got = recv(fd, client->request + client->request_bytes,
                           MAX_REQUEST_BYTES - client->request_bytes, 0);
        if (got < 0)
            return errno == EAGAIN;
        client->request_bytes += (size_t)got;
        client->has_finished = got == 0;
    }
    if (!client->reply && has_whole_request(client))
        take_request(client);

    if (client->reply) {
        ssize_t sent = send(fd, client->reply + client->sent_bytes,
                            client->reply_bytes - client->sent_bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return false;
        client->sent_bytes += sent > 0 ? (size_t)sent : 0;
        if (client->sent_bytes == client->reply_bytes) {
            free(client->reply);
            client->reply = NULL;
        }
    }
    return client->reply || client->request_bytes || !client->has_finished;
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct client *client = userdata;

    if (!serve(client, fd)) {
        drop(client);
        return 0;
    }
    TAILQ_REMOVE(&client->api->clients, client, link);
    TAILQ_INSERT_TAIL(&client->api->clients, client, link);
    return sd_event_source_set_io_events(
        source, client->reply || has_whole_request(client) ? EPOLLOUT : EPOLLIN);
}

static void on_client(void *context, int fd)
{
    struct api_socket *api = context;

    if (api->client_count == MAX_CLIENTS)
        drop(TAILQ_FIRST(&api->clients));

    struct client *client = must(calloc(1, sizeof(*client)));
    client->api = api;
    TAILQ_INSERT_TAIL(&api->clients, client, link);
    api->client_count++;
    client->source = watch_socket(api->manager->event, fd, on_ready, client);
    if (client->source)
        sd_event_source_set_priority(client->source,
                                     SD_EVENT_PRIORITY_IDLE); /* pacing comes first */
    else
        drop(client);
}

int api_socket_open(struct manager *m)
{
    struct api_socket *api = m->api_socket = must(calloc(1, sizeof(*api)));
    const struct group *group = getgrnam("ckptd");

    api->manager = m;
    api->listener = (struct listener){.on_client = on_client, .context = api};
    TAILQ_INIT(&api->clients);
    return listener_open(&api->listener, m->event, m->config.daemon.settings.runtime_dir,
                         "ckptd.sock", SOCK_STREAM, group ? 0660 : 0600,
                         group ? group->gr_gid : (gid_t)-1);
}

void api_socket_close(struct manager *m)
{
    struct api_socket *api = m->api_socket;
    if (!api)
        return;

    for (struct client *client = TAILQ_FIRST(&api->clients), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        drop(client);
    }
    listener_close(&api->listener);
    free(api);
}
