#include "scrape.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "say.h"
#include "tools/client/client.h"
#include "tools/metrics/samples.h"
#include "tools/metrics/text.h"

/* As client_call does, but with less patience. */
static json_t *read_status(const char *path, char **problem)
{
    struct timeval timeout = {.tv_sec = SCRAPE_SECONDS};
    CLEANUP(close_file) FILE *stream = client_open(path, request_for("status"), problem);

    if (!stream)
        return NULL;
    setsockopt(fileno(stream), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    json_auto_t *status = client_read(path, stream, problem);
    if (json_is_integer(json_object_get(status, "protocol")))
        return json_incref(status);

    if (status) {
        *problem = format_message("%s: the answer is not ckptd's", path);
    } else if (errno == EAGAIN) {
        free(*problem);
        *problem =
            format_message("%s: ckptd did not answer within %d s; see \"systemctl status ckptd\"",
                           path, SCRAPE_SECONDS);
    }
    return NULL;
}

/* Takes over `problem`, which may be NULL. */
static void log_if_changed(struct scraper *scraper, char *problem)
{
    pthread_mutex_lock(&scraper->lock);
    if (strcmp(problem ?: "", scraper->problem ?: "") != 0)
        say("%s", problem ?: "ckptd answers again");
    free(scraper->problem);
    scraper->problem = problem;
    pthread_mutex_unlock(&scraper->lock);
}

char *scrape(struct scraper *scraper)
{
    char *problem = NULL, *text = NULL;
    size_t length;
    json_auto_t *status = read_status(scraper->socket_path, &problem);
    json_auto_t *families = metrics_of(status);
    FILE *out = must(open_memstream(&text, &length));

    log_if_changed(scraper, problem);
    metrics_write(out, families);
    return must(fclose(out) == 0 ? text : NULL);
}
