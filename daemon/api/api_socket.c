#include "api_socket.h"

#include <grp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "methods.h"
#include "protocol/json.h"
#include "status.h"

#define MAX_REQUEST_BYTES 4096

/* One more pushes out the client that has been quiet for longest. */
#define MAX_CLIENTS 64

/* A stream's client that is this far behind is closed, so it never misses an event unawares. */
#define MAX_UNSENT_BYTES ((size_t)1 << 20)

/* A client's next request is not read until it has taken the last reply, so it holds just one. */
struct client {
    TAILQ_ENTRY(client) link;
    struct api_socket *api;
    sd_event_source *source;
    bool is_administrator;
    char request[MAX_REQUEST_BYTES];
    size_t request_bytes;
    bool has_finished; /* nothing more will be read */

    char *unsent;
    size_t unsent_bytes;
    struct inquiry *inquiry; /* that its reply waits for */
    enum record_kind kind;
    enum stream stream;
};

static bool has_stream(const struct api_socket *api, enum stream stream)
{
    const struct client *client;

    TAILQ_FOREACH (client, &api->clients, link)
        if (client->stream == stream)
            return true;
    return false;
}

static void on_trace(void *context, json_t *line);

static void drop(struct client *client)
{
    TAILQ_REMOVE(&client->api->clients, client, link);
    client->api->client_count--;
    if (!has_stream(client->api, STREAM_TRACE))
        client->api->view->inventory->events->trace = NULL;
    inquiry_cancel(client->inquiry);
    sd_event_source_disable_unref(client->source);
    free(client->unsent);
    free(client);
}

static bool has_whole_request(const struct client *client)
{
    return memchr(client->request, '\n', client->request_bytes) ||
           client->request_bytes == MAX_REQUEST_BYTES ||
           (client->has_finished && client->request_bytes);
}

static bool is_between_requests(const struct client *client)
{
    return !client->unsent && !client->inquiry && client->stream == STREAM_NONE;
}

/* A hang-up is reported even when nothing is asked for. */
static void await_next(struct client *client)
{
    uint32_t events = client->unsent                 ? EPOLLOUT
                      : !is_between_requests(client) ? 0
                      : has_whole_request(client)    ? EPOLLOUT
                                                     : EPOLLIN;
    sd_event_source_set_io_events(client->source, events);
}

static void enqueue(struct client *client, const char *line)
{
    client->unsent = must(realloc(client->unsent, client->unsent_bytes + strlen(line)));
    memcpy(client->unsent + client->unsent_bytes, line, strlen(line));
    client->unsent_bytes += strlen(line);
    await_next(client);
}

/* Takes over `fields`. */
static char *versioned_line(json_t *fields)
{
    json_auto_t *object = OBJECT({"protocol", field_count(API_PROTOCOL)});

    json_object_update_new(object, fields);
    return object_as_line(object);
}

static void reply(struct client *client, json_t *fields)
{
    CLEANUP(free_memory) char *line = versioned_line(fields);
    enqueue(client, line);
}

static void on_records(void *context, json_t *records, bool has_more, const char *error)
{
    struct client *client = context;

    client->inquiry = NULL;
    reply(client, error ? refusal("%s", error)
                        : OBJECT({record_kind_name(client->kind), json_incref(records)},
                                 {"more", json_boolean(has_more)}));
}

static void respond(struct client *client, size_t length)
{
    const struct view *view = client->api->view;
    json_auto_t *request = json_loadb(client->request, length, 0, NULL);
    struct outcome outcome = method_call(view, request, client->is_administrator);

    if (outcome.stream == STREAM_TRACE) {
        view->inventory->events->trace = on_trace;
        view->inventory->events->trace_began_usec = now_usec();
    }
    client->stream = outcome.stream;
    client->kind = outcome.query.kind;
    if (outcome.reply)
        reply(client, outcome.reply);
    else
        client->inquiry =
            history_inquire(view->inventory->stored->history, &outcome.query, on_records, client);
}

static void take_request(struct client *client)
{
    const char *end = memchr(client->request, '\n', client->request_bytes);
    size_t length = end ? (size_t)(end + 1 - client->request) : client->request_bytes;

    if (!end && length == MAX_REQUEST_BYTES) {
        reply(client, refusal("a request may have at most 4096 bytes"));
        client->has_finished = true;
    } else {
        respond(client, length);
    }
    client->request_bytes -= length;
    memmove(client->request, client->request + length, client->request_bytes);
}

static bool send_some(struct client *client, int fd)
{
    ssize_t sent = send(fd, client->unsent, client->unsent_bytes, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;

    client->unsent_bytes -= (size_t)sent;
    memmove(client->unsent, client->unsent + sent, client->unsent_bytes);
    if (client->unsent_bytes == 0) {
        free(client->unsent);
        client->unsent = NULL;
    }
    return true;
}

/* Does one request's work at most, so that no client can keep the event loop to itself. */
static bool serve(struct client *client, int fd, uint32_t events)
{
    if (!is_between_requests(client) && (events & (EPOLLHUP | EPOLLERR)))
        return false;
    if (is_between_requests(client) && !has_whole_request(client)) {
        ssize_t got = recv(fd, client->request + client->request_bytes,
                           MAX_REQUEST_BYTES - client->request_bytes, 0);
        if (got < 0)
            return errno == EAGAIN;
        client->request_bytes += (size_t)got;
        client->has_finished = got == 0;
    }
    if (is_between_requests(client) && has_whole_request(client))
        take_request(client);
    if (client->unsent && !send_some(client, fd))
        return false;
    return !is_between_requests(client) || client->request_bytes || !client->has_finished;
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct client *client = userdata;

    if (!serve(client, fd, events)) {
        drop(client);
        return 0;
    }
    TAILQ_REMOVE(&client->api->clients, client, link);
    TAILQ_INSERT_TAIL(&client->api->clients, client, link);
    await_next(client);
    return 0;
}

static void on_client(void *context, int fd)
{
    struct api_socket *api = context;
    struct ucred peer = {0};
    bool is_known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0;

    if (api->client_count == MAX_CLIENTS)
        drop(TAILQ_FIRST(&api->clients));

    struct client *client = must(calloc(1, sizeof(*client)));
    client->api = api;
    client->is_administrator = is_known && (peer.uid == 0 || peer.uid == geteuid());
    TAILQ_INSERT_TAIL(&api->clients, client, link);
    api->client_count++;
    client->source = watch_socket(api->view->inventory->event, fd, on_ready, client);
    if (client->source)
        sd_event_source_set_priority(client->source,
                                     SD_EVENT_PRIORITY_IDLE); /* pacing comes first */
    else
        drop(client);
}

static void broadcast(struct api_socket *api, enum stream stream, const char *line, bool may_skip)
{
    for (struct client *client = TAILQ_FIRST(&api->clients), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        if (client->stream != stream || (may_skip && client->unsent))
            continue;
        if (client->unsent_bytes > MAX_UNSENT_BYTES)
            drop(client);
        else
            enqueue(client, line);
    }
}

static char *event_line(const char *event, json_t *data)
{
    return versioned_line(OBJECT({"event", field_text(event)}, {"data", data}));
}

static void on_event(void *context, const char *event, json_t *data)
{
    CLEANUP(free_memory) char *line = event_line(event, data);
    broadcast(context, STREAM_EVENTS, line, false);
}

static void on_trace(void *context, json_t *line)
{
    CLEANUP(free_memory) char *text = object_as_line(line);

    json_decref(line);
    broadcast(context, STREAM_TRACE, text, false);
}

void api_socket_publish_sample(struct api_socket *api)
{
    if (!has_stream(api, STREAM_EVENTS))
        return;
    CLEANUP(free_memory) char *line = event_line("sample", status_of(api->view));
    broadcast(api, STREAM_EVENTS, line, true);
}

int api_socket_open(struct api_socket *api, const struct view *view)
{
    const struct inventory *inventory = view->inventory;
    const struct group *group = getgrnam("ckptd");

    *api = (struct api_socket){.view = view, .listener = {.on_client = on_client, .context = api}};
    TAILQ_INIT(&api->clients);
    *inventory->events = (struct events){.context = api, .publish = on_event};
    return listener_open(&api->listener, inventory->event,
                         inventory->config->daemon.settings.runtime_dir, "ckptd.sock", SOCK_STREAM,
                         group ? 0660 : 0600, group ? group->gr_gid : (gid_t)-1);
}

void api_socket_close(struct api_socket *api)
{
    for (struct client *client = TAILQ_FIRST(&api->clients), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        drop(client);
    }
    listener_close(&api->listener);
}
