#include "http.h"

#include <string.h>

#include "base/cleanup.h"
#include "tools/metrics/text.h"

/* For a request's line and headers. */
#define CONNECTION_BYTES 16384

#define PLAIN_TEXT "text/plain; charset=utf-8"

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code, const char *type,
                               const char *body)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY));

    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    /* Kept alive, each scraper would hold one of the few connections. */
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

/* It answers as soon as the headers are in, so no body is ever read. */
static enum MHD_Result on_request(void *scraper, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_bytes, void **state)
{
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
                       "Only GET and HEAD are served.\n");
    if (strcmp(path, "/metrics") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
                       "ckptd's metrics are at /metrics.\n");

    CLEANUP(free_memory) char *text = scrape(scraper);
    return respond(connection, MHD_HTTP_OK, METRICS_CONTENT_TYPE, text);
}

struct MHD_Daemon *http_start(int listener, struct scraper *scraper)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, HTTP_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, HTTP_IDLE_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
        {MHD_OPTION_END, 0, NULL},
    };

    return MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, scraper, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}
