#include "store.h"

#include <fcntl.h>
#include <jansson.h>
#include <string.h>

#include "cleanup.h"
#include "log.h"
#include "text.h"
#include "worker.h"

/* A later version must go on reading this one. Other devices' entries are kept as they are. */
#define FORMAT 1

#define SAVE_USEC (10 * USEC_PER_SEC)

struct store {
    char *path, *spare_path, *problem;
    json_t *root; /* NULL if the file must be left alone */
    bool is_unsaved;
    uint64_t next_save_usec;

    struct worker *worker;
    char *text; /* these two are the worker's, while it runs */
    int error;
};

static json_t *devices(const struct store *store)
{
    return json_object_get(store->root, "devices");
}

/* Returns NULL, or a new string: why the file must be left alone. */
static char *read_file(struct store *store, bool *was_damaged)
{
    CLEANUP(close_file) FILE *file = fopen(store->path, "re");
    json_error_t error = {0};

    if (!file && errno == ENOENT)
        return NULL;
    json_auto_t *root = file ? json_loadf(file, 0, &error) : NULL;
    if (!file || ferror(file))
        return format_message("cannot read %s: %s", store->path, strerror(errno));

    json_int_t format = json_integer_value(json_object_get(root, "format"));
    if (format > FORMAT)
        return format_message("%s is from a later ckptd", store->path);
    if (format == FORMAT && json_is_object(json_object_get(root, "devices"))) {
        store->root = json_incref(root);
        return NULL;
    }

    /* If the spare is damaged too, the first to be set aside stays. */
    CLEANUP(free_memory) char *aside = format_message("%s.damaged", store->path);
    if (*was_damaged)
        return NULL;
    if (rename(store->path, aside) < 0)
        return format_message("%s is damaged, and cannot be moved: %s", store->path,
                              strerror(errno));
    log_at(LOG_WARNING, "%s is damaged (%s), and has been moved to %s", store->path,
           error.text[0] ? error.text : "it has no format or no devices", aside);
    *was_damaged = true;
    return NULL;
}

static void load(struct store *store)
{
    bool was_damaged = false;
    CLEANUP(free_memory) char *problem = read_file(store, &was_damaged);

    /* A rename needs no room, so this holds on a full disk too. */
    if (was_damaged && rename(store->spare_path, store->path) == 0) {
        problem = read_file(store, &was_damaged);
        store->is_unsaved = !problem;
        if (store->root)
            log_at(LOG_INFO, "%s has taken its place", store->spare_path);
    }

    if (problem) {
        CLEANUP(free_memory)
        char *advice = format_message(
            "%s; it is left alone, and what is learned now will not be kept", problem);
        log_if_changed(&store->problem, advice, NULL);
    } else if (!store->root) {
        store->root = must(json_pack("{s:i, s:{}}", "format", FORMAT, "devices"));
    }
}

int store_open(sd_event *event, const char *state_dir, struct store **out)
{
    struct worker *worker;
    int r = worker_new(event, "store", &worker);
    if (r < 0)
        return log_failure(r, "cannot start a thread: %s", strerror(-r));

    struct store *store = *out = must(calloc(1, sizeof(*store)));
    store->path = format_message("%s/capacity.json", state_dir);
    store->spare_path = format_message("%s.spare", store->path);
    store->worker = worker;
    load(store);
    return 0;
}

static bool is_between(double value, double low, double high)
{
    return value >= low && value <= high;
}

bool store_get(const struct store *store, const char *identity, struct knowledge *known)
{
    CLEANUP(free_memory) char *key = text_as_utf8(identity);
    double seek = 0, speed = 0, cache = 0, gap = 0, small = 0, large = 0;
    int has_cache = 0;

    if (json_unpack(json_object_get(devices(store), key), "{s:F, s:F, s:b, s:F, s:F, s:F, s:F}",
                    "seek_seconds", &seek, "bytes_per_second", &speed, "has_cache", &has_cache,
                    "cache_bytes", &cache, "small_gap_bytes", &gap, "small_request_bytes", &small,
                    "large_request_bytes", &large) < 0 ||
        !is_between(seek, 1e-9, 10) || !is_between(speed, 1e3, 1e13) ||
        !is_between(cache, 0, 1e13) || !is_between(gap, 0, 1e9) || !is_between(small, 0, 1e9) ||
        !is_between(large, 0, 1e13))
        return false;

    *known = (struct knowledge){.model = model_remembered(seek, 1 / speed),
                                .has_cache = has_cache,
                                .cache_bytes = (uint64_t)cache,
                                .small_gap_bytes = (uint64_t)gap,
                                .small_request_bytes = (uint64_t)small,
                                .large_request_bytes = (uint64_t)large};
    return knowledge_is_measured(known);
}

void store_put(struct store *store, const char *identity, const struct knowledge *known)
{
    CLEANUP(free_memory) char *key = text_as_utf8(identity);

    if (!store->root)
        return;
    if (!knowledge_is_measured(known))
        json_object_del(devices(store), key);
    else
        json_object_set_new(
            devices(store), key,
            json_pack("{s:f, s:f, s:b, s:I, s:I, s:I, s:I}", "seek_seconds",
                      known->model.seek_seconds, "bytes_per_second", 1 / known->model.byte_seconds,
                      "has_cache", known->has_cache, "cache_bytes", (json_int_t)known->cache_bytes,
                      "small_gap_bytes", (json_int_t)known->small_gap_bytes, "small_request_bytes",
                      (json_int_t)known->small_request_bytes, "large_request_bytes",
                      (json_int_t)known->large_request_bytes));
    store->is_unsaved = true;
}

/* The rename comes last, so a crash or a full disk leaves either file whole. Returns an errno. */
static int replace(const char *path, const char *draft, const char *text)
{
    CLEANUP(close_fd)
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd >= 0 && dprintf(fd, "%s\n", text) >= 0 && fsync(fd) == 0 && rename(draft, path) == 0)
        return 0;
    int error = errno;
    unlink(draft);
    return error;
}

/* The spare goes first, so it is never the older of the two. */
static void run_save(void *job)
{
    struct store *store = job;
    CLEANUP(free_memory) char *draft = format_message("%s.new", store->path);

    store->error = replace(store->spare_path, draft, store->text);
    if (!store->error)
        store->error = replace(store->path, draft, store->text);
}

static void finish_save(void *job)
{
    struct store *store = job;
    CLEANUP(free_memory) char *problem = NULL;

    if (store->error)
        problem = format_message("cannot save %s: %s", store->path, strerror(store->error));
    log_if_changed(&store->problem, problem, NULL);
    store->is_unsaved |= store->error != 0;
    free(store->text);
}

static void save(struct store *store)
{
    store->text = must(json_dumps(store->root, JSON_INDENT(2) | JSON_REAL_PRECISION(6)));
    store->is_unsaved = false;
    worker_start(store->worker, run_save, finish_save, store);
}

void store_save_if_due(struct store *store, uint64_t now_usec)
{
    if (store->is_unsaved && now_usec >= store->next_save_usec && worker_is_idle(store->worker)) {
        store->next_save_usec = now_usec + SAVE_USEC;
        save(store);
    }
}

bool store_close(struct store *store, uint64_t limit_usec)
{
    if (!store)
        return true;
    if (worker_finish(store->worker, limit_usec) && store->is_unsaved)
        save(store);
    if (!worker_finish(store->worker, limit_usec))
        return false;

    worker_free(store->worker);
    json_decref(store->root);
    free(store->path);
    free(store->spare_path);
    free(store->problem);
    free(store);
    return true;
}

const char *store_problem(const struct store *store)
{
    return store->problem;
}
