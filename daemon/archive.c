#include "archive.h"

#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "cleanup.h"
#include "clock.h"
#include "fields.h"
#include "log.h"
#include "record_file.h"
#include "worker.h"

/* Of each kind, while the disk is full or frozen. Later records are dropped. */
#define MAX_UNSAVED_BYTES ((size_t)1 << 20)

struct inquiry {
    TAILQ_ENTRY(inquiry) link;
    struct archive *archive;
    struct query query;
    inquiry_handler *handler; /* NULL if it was cancelled while it ran */
    void *context;
};

struct archive {
    char *directory, *problem;
    uint64_t last_id;
    char *unsaved[RECORD_KINDS]; /* lines, or NULL */
    bool has_news, is_closing;
    TAILQ_HEAD(, inquiry) inquiries;
    struct worker *worker;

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
    struct archive *archive = argument;
    char **lines = archive->job.lines;

    for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
        int r = lines[kind] ? record_file_append(archive->directory, kind, lines[kind]) : 0;
        if (r < 0) {
            archive->job.write_error = r;
        } else {
            free(lines[kind]);
            lines[kind] = NULL;
        }
    }
    if (archive->job.inquiry) {
        const struct query *query = &archive->job.inquiry->query;
        archive->job.records = json_array();
        archive->job.read_error = record_file_search(archive->directory, query, lines[query->kind],
                                                     &archive->bookmarks[query->kind],
                                                     archive->job.records, &archive->job.has_more);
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

static void answer(struct archive *archive)
{
    json_auto_t *records = archive->job.records;
    struct inquiry *inquiry = archive->job.inquiry;
    CLEANUP(free_memory) char *error = NULL;

    if (archive->job.read_error)
        error = format_message("cannot read the history in %s: %s", archive->directory,
                               strerror(-archive->job.read_error));
    if (inquiry->handler)
        inquiry->handler(inquiry->context, error ? NULL : records, archive->job.has_more, error);
    free_inquiry(inquiry);
}

static void start_job(struct archive *archive);

static void finish_job(void *argument)
{
    struct archive *archive = argument;
    CLEANUP(free_memory) char *problem = NULL;

    for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
        append(&archive->job.lines[kind], archive->unsaved[kind]);
        free(archive->unsaved[kind]);
        archive->unsaved[kind] = archive->job.lines[kind];
    }
    if (archive->job.write_error)
        problem = format_message("cannot add to the history in %s: %s", archive->directory,
                                 strerror(-archive->job.write_error));
    log_if_changed(&archive->problem, problem, NULL);
    if (archive->job.inquiry)
        answer(archive);
    memset(&archive->job, 0, sizeof(archive->job));
    if (!archive->is_closing)
        start_job(archive);
}

/* What could not be saved is tried again with the next record, or by archive_retry(). */
static void start_job(struct archive *archive)
{
    struct inquiry *inquiry = TAILQ_FIRST(&archive->inquiries);

    if (!worker_is_idle(archive->worker) || (!archive->has_news && !inquiry))
        return;
    if (inquiry)
        TAILQ_REMOVE(&archive->inquiries, inquiry, link);
    archive->job.inquiry = inquiry;
    memcpy(archive->job.lines, archive->unsaved, sizeof(archive->unsaved));
    memset(archive->unsaved, 0, sizeof(archive->unsaved));
    archive->has_news = false;
    worker_start(archive->worker, run_job, finish_job, archive);
}

int archive_open(sd_event *event, const char *state_dir, struct archive **out)
{
    struct worker *worker;
    int r = worker_new(event, "history", &worker);
    if (r < 0)
        return log_failure(r, "cannot start a thread: %s", strerror(-r));

    struct archive *archive = *out = must(calloc(1, sizeof(*archive)));
    archive->directory = format_message("%s/history", state_dir);
    archive->worker = worker;
    TAILQ_INIT(&archive->inquiries);
    return 0;
}

bool archive_close(struct archive *archive, uint64_t limit_usec)
{
    if (!archive)
        return true;
    archive->is_closing = true;
    if (!worker_finish(archive->worker, limit_usec))
        return false;
    archive->has_news = true;
    start_job(archive);
    if (!worker_finish(archive->worker, limit_usec))
        return false;

    worker_free(archive->worker);
    for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++)
        free(archive->unsaved[kind]);
    free(archive->directory);
    free(archive->problem);
    free(archive);
    return true;
}

json_t *archive_add(struct archive *archive, enum record_kind kind, uint64_t time_usec,
                    const char *cluster, json_t *fields)
{
    archive->last_id = MAX(archive->last_id + 1, calendar_usec());
    json_t *record =
        OBJECT({"id", field_count(archive->last_id)}, {"time_usec", field_count(time_usec)},
               {"cluster", field_text(cluster)});
    json_object_update_new(record, fields);

    CLEANUP(free_memory) char *line = object_as_line(record);
    append(&archive->unsaved[kind], line);
    archive->has_news = true;
    start_job(archive);
    return record;
}

void archive_retry(struct archive *archive)
{
    archive->has_news |= archive->problem != NULL;
    start_job(archive);
}

const char *archive_problem(const struct archive *archive)
{
    return archive->problem;
}

struct inquiry *archive_inquire(struct archive *archive, const struct query *query,
                                inquiry_handler *handler, void *context)
{
    struct inquiry *inquiry = must(malloc(sizeof(*inquiry)));

    *inquiry = (struct inquiry){
        .archive = archive, .query = *query, .handler = handler, .context = context};
    inquiry->query.cluster = query->cluster ? must(strdup(query->cluster)) : NULL;
    TAILQ_INSERT_TAIL(&archive->inquiries, inquiry, link);
    start_job(archive);
    return inquiry;
}

void inquiry_cancel(struct inquiry *inquiry)
{
    if (!inquiry)
        return;
    inquiry->handler = NULL;
    if (inquiry != inquiry->archive->job.inquiry) {
        TAILQ_REMOVE(&inquiry->archive->inquiries, inquiry, link);
        free_inquiry(inquiry);
    }
}
