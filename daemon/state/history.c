#include "history.h"

#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/host/pool.h"
#include "protocol/json.h"

/* Of each kind, while the disk is full or frozen. Later records are dropped. */
#define MAX_UNSAVED_BYTES ((size_t)1 << 20)

struct inquiry {
    TAILQ_ENTRY(inquiry) link;
    struct history *history;
    struct query query;
    inquiry_handler *handler; /* NULL if it was cancelled while it ran */
    void *context;
};

struct history {
    char *directory, *problem;
    uint64_t last_id;
    char *unsaved[RECORD_KINDS]; /* lines, or NULL */
    bool has_news, is_closing;
    TAILQ_HEAD(, inquiry) inquiries;
    struct pool *worker;

    /* The worker's, while it runs. */
    struct bookmarks bookmarks[RECORD_KINDS];
    struct {
        char *lines[RECORD_KINDS]; /* those that it could not save stay */
        struct inquiry *inquiry;
        json_t *records;
        bool has_more;
        int write_error, read_error;
    } job;
};

static void run_job(void *argument)
{
    struct history *history = argument;
    char **lines = history->job.lines;

    for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
        int r = lines[kind] ? record_file_append(history->directory, kind, lines[kind]) : 0;
        if (r < 0) {
            history->job.write_error = r;
        } else {
            free(lines[kind]);
            lines[kind] = NULL;
        }
    }
    if (history->job.inquiry) {
        const struct query *query = &history->job.inquiry->query;
        history->job.records = json_array();
        history->job.read_error = record_file_search(history->directory, query, lines[query->kind],
                                                     &history->bookmarks[query->kind],
                                                     history->job.records, &history->job.has_more);
    }
}

static void append(char **lines, const char *more)
{
    size_t length = *lines ? strlen(*lines) : 0;

    if (!more || length >= MAX_UNSAVED_BYTES)
        return;
    *lines = must(realloc(*lines, length + strlen(more) + 1));
    memcpy(*lines + length, more, strlen(more) + 1);
}

static void free_inquiry(struct inquiry *inquiry)
{
    free((char *)inquiry->query.cluster);
    free(inquiry);
}

static void answer(struct history *history)
{
    json_auto_t *records = history->job.records;
    struct inquiry *inquiry = history->job.inquiry;
    CLEANUP(free_memory) char *error = NULL;

    if (history->job.read_error)
        error = format_message("cannot read the history in %s: %s", history->directory,
                               strerror(-history->job.read_error));
    if (inquiry->handler)
        inquiry->handler(inquiry->context, error ? NULL : records, history->job.has_more, error);
    free_inquiry(inquiry);
}

static void start_job(struct history *history);

static void finish_job(void *argument)
{
    struct history *history = argument;
    CLEANUP(free_memory) char *problem = NULL;

    for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
        append(&history->job.lines[kind], history->unsaved[kind]);
        free(history->unsaved[kind]);
        history->unsaved[kind] = history->job.lines[kind];
    }
    if (history->job.write_error)
        problem = format_message("cannot add to the history in %s: %s", history->directory,
                                 strerror(-history->job.write_error));
    log_if_changed(&history->problem, problem, NULL);
    if (history->job.inquiry)
        answer(history);
    memset(&history->job, 0, sizeof(history->job));
    if (!history->is_closing)
        start_job(history);
}

/* What could not be saved is tried again with the next record, or by history_retry(). */
static void start_job(struct history *history)
{
    struct inquiry *inquiry = TAILQ_FIRST(&history->inquiries);

    if (!pool_is_idle(history->worker) || (!history->has_news && !inquiry))
        return;
    if (inquiry)
        TAILQ_REMOVE(&history->inquiries, inquiry, link);
    history->job.inquiry = inquiry;
    memcpy(history->job.lines, history->unsaved, sizeof(history->unsaved));
    memset(history->unsaved, 0, sizeof(history->unsaved));
    history->has_news = false;
    pool_add(history->worker, run_job, finish_job, history);
}

int history_open(sd_event *event, const char *state_dir, struct history **out)
{
    struct pool *worker;
    int r = pool_new(event, "history", &worker);
    if (r < 0)
        return log_failure(r, "cannot start a thread: %s", strerror(-r));

    struct history *history = *out = must(calloc(1, sizeof(*history)));
    history->directory = format_message("%s/history", state_dir);
    history->worker = worker;
    TAILQ_INIT(&history->inquiries);
    return 0;
}

bool history_close(struct history *history, uint64_t limit_usec)
{
    if (!history)
        return true;
    history->is_closing = true;
    if (!pool_finish(history->worker, limit_usec))
        return false;
    history->has_news = true;
    start_job(history);
    if (!pool_finish(history->worker, limit_usec))
        return false;

    pool_free(history->worker);
    for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++)
        free(history->unsaved[kind]);
    free(history->directory);
    free(history->problem);
    free(history);
    return true;
}

json_t *history_add(struct history *history, enum record_kind kind, uint64_t time_usec,
                    const char *cluster, json_t *fields)
{
    history->last_id = MAX(history->last_id + 1, calendar_usec());
    json_t *record =
        OBJECT({"id", field_count(history->last_id)}, {"time_usec", field_count(time_usec)},
               {"cluster", field_text(cluster)});
    json_object_update_new(record, fields);

    CLEANUP(free_memory) char *line = object_as_line(record);
    append(&history->unsaved[kind], line);
    history->has_news = true;
    start_job(history);
    return record;
}

void history_retry(struct history *history)
{
    history->has_news |= history->problem != NULL;
    start_job(history);
}

const char *history_problem(const struct history *history)
{
    return history->problem;
}

struct inquiry *history_inquire(struct history *history, const struct query *query,
                                inquiry_handler *handler, void *context)
{
    struct inquiry *inquiry = must(malloc(sizeof(*inquiry)));

    *inquiry = (struct inquiry){
        .history = history, .query = *query, .handler = handler, .context = context};
    inquiry->query.cluster = query->cluster ? must(strdup(query->cluster)) : NULL;
    TAILQ_INSERT_TAIL(&history->inquiries, inquiry, link);
    start_job(history);
    return inquiry;
}

void inquiry_cancel(struct inquiry *inquiry)
{
    if (!inquiry)
        return;
    inquiry->handler = NULL;
    if (inquiry != inquiry->history->job.inquiry) {
        TAILQ_REMOVE(&inquiry->history->inquiries, inquiry, link);
        free_inquiry(inquiry);
    }
}
