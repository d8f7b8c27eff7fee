#include "sampler_link.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "core/trace/stall_words.h"
#include "daemon/diagnosis/waits.h"
#include "daemon/host/listener.h"
#include "protocol/json.h"
#include "protocol/pace.h"
#include "protocol/values.h"
#include "status.h"

/* The most rows of a view. Fewer may fit. */
#define MAX_FILES   200
#define MAX_RECORDS 100

struct sampler_link {
    const struct view *view;
    struct cluster *cluster;
    sd_event_source *source;
    struct order {
        struct sampler_link *link;
        enum document kind;
        struct inquiry *inquiry; /* while the history is being searched */
    } orders[DOCUMENTS];
};

void sampler_link_close(struct cluster *cluster)
{
    struct sampler_link *link = cluster->sampler_link;

    if (!link)
        return;
    for (enum document kind = 0; kind < DOCUMENTS; kind++)
        inquiry_cancel(link->orders[kind].inquiry);
    sd_event_source_disable_unref(link->source);
    free(link);
    cluster->sampler_link = NULL;
}

/* Takes over `value`. An array that is too long loses rows, from the end that matters less. */
static void send_document(const struct sampler_link *link, enum document kind, json_t *value)
{
    CLEANUP(free_memory) struct waits_document *message = must(malloc(sizeof(*message)));
    size_t bytes;

    message->magic = WAITS_DOCUMENT_MAGIC;
    message->kind = kind;
    while ((bytes = json_dumpb(value, message->text, sizeof(message->text),
                               JSON_COMPACT | JSON_REAL_PRECISION(6))) > sizeof(message->text) &&
           json_array_size(value) > 0)
        for (size_t surplus = json_array_size(value) / 8 + 1; surplus > 0; surplus--)
            json_array_remove(value, kind == DOCUMENT_FILES ? json_array_size(value) - 1 : 0);
    if (bytes <= sizeof(message->text))
        send(sd_event_source_get_io_fd(link->source), message,
             offsetof(struct waits_document, text) + bytes, MSG_NOSIGNAL);
    json_decref(value);
}

static void on_records(void *context, json_t *records, bool has_more, const char *error)
{
    struct order *order = context;
    json_t *each;
    size_t i;

    order->inquiry = NULL;
    json_array_foreach (records, i, each)
        if (order->kind == DOCUMENT_STALLS)
            json_object_set_new(each, "remedy", field_text(verdict_remedy(each, each)));
    if (records)
        send_document(order->link, order->kind, json_incref(records));
}

static void serve(struct sampler_link *link, enum document kind)
{
    struct query latest = {.kind = kind == DOCUMENT_STALLS ? RECORD_STALL : RECORD_CHECKPOINT,
                           .cluster = link->cluster->name,
                           .until_usec = INT64_MAX,
                           .limit = MAX_RECORDS};
    struct order *order = &link->orders[kind];

    if (kind == DOCUMENT_STATUS) {
        send_document(link, kind, status_for_cluster(link->view, link->cluster));
    } else if (kind == DOCUMENT_FILES) {
        send_document(link, kind, status_dirtiest_files(link->view, link->cluster, MAX_FILES));
    } else if (!order->inquiry) {
        *order = (struct order){link, kind, NULL};
        order->inquiry =
            history_inquire(link->view->inventory->stored->history, &latest, on_records, order);
    }
}

static int on_report(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct sampler_link *link = userdata;
    uint64_t target = link->view->inventory->config->daemon.settings.commit_latency_target;
    struct waits_report report;
    ssize_t size = recv(fd, &report, sizeof(report), MSG_TRUNC);

    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size != sizeof(report) || report.magic != WAITS_REPORT_MAGIC ||
        report.version != PACE_VERSION || !waits_note(link->cluster->waits, &report)) {
        sampler_link_close(link->cluster);
        return 0;
    }

    if (report.target_usec != target)
        send(fd, &(struct waits_advice){WAITS_ADVICE_MAGIC, (uint32_t)target},
             sizeof(struct waits_advice), MSG_NOSIGNAL);
    for (enum document kind = 0; kind < DOCUMENTS; kind++)
        if (report.wanted & 1U << kind)
            serve(link, kind);
    return 0;
}

void sampler_link_open(const struct view *view, struct cluster *cluster, int fd)
{
    struct sampler_link *link = must(calloc(1, sizeof(*link)));

    sampler_link_close(cluster);
    *link = (struct sampler_link){
        view, cluster, .source = watch_socket(view->inventory->event, fd, on_report, link)};
    cluster->sampler_link = link;

    /* Whatever it asks for, the checkpointers come first. */
    if (link->source)
        sd_event_source_set_priority(link->source, SD_EVENT_PRIORITY_IDLE);
}
