#include "state_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/host/pool.h"

/* Later versions must go on reading this one. Unused entries are kept as they are. */
#define FORMAT 1

#define SAVE_USEC (10 * USEC_PER_SEC)

struct state_file {
    char *path, *spare_path, *problem;
    const char *key;
    json_t *root;
    bool is_left_alone, is_unsaved;
    uint64_t next_save_usec;

    struct pool *worker;
    char *text; /* these two are the worker's, while it runs */
    int error;
};

json_t *state_file_contents(const struct state_file *file)
{
    return json_object_get(file->root, file->key);
}

/* Returns NULL, or a new string: why the file must be left alone. */
static char *read_file(struct state_file *file, bool *was_damaged)
{
    CLEANUP(close_file) FILE *stream = fopen(file->path, "re");
    json_error_t error = {0};

    if (!stream && errno == ENOENT)
        return NULL;
    json_auto_t *root = stream ? json_loadf(stream, 0, &error) : NULL;
    if (!stream || ferror(stream))
        return format_message("cannot read %s: %s", file->path, strerror(errno));

    json_int_t format = json_integer_value(json_object_get(root, "format"));
    if (format > FORMAT)
        return format_message("%s is from a later ckptd", file->path);
    if (format == FORMAT && json_is_object(json_object_get(root, file->key))) {
        file->root = json_incref(root);
        return NULL;
    }

    /* If the spare is damaged too, the first to be set aside stays. */
    CLEANUP(free_memory) char *aside = format_message("%s.damaged", file->path);
    if (*was_damaged)
        return NULL;
    if (rename(file->path, aside) < 0)
        return format_message("%s is damaged, and cannot be moved: %s", file->path,
                              strerror(errno));
    log_at(LOG_WARNING, "%s is damaged (%s), and has been moved to %s", file->path,
           error.text[0] ? error.text : "it has no format or no contents", aside);
    *was_damaged = true;
    return NULL;
}

static void load(struct state_file *file)
{
    bool was_damaged = false;
    CLEANUP(free_memory) char *problem = read_file(file, &was_damaged);

    /* A rename needs no room, so this holds on a full disk too. */
    if (was_damaged && rename(file->spare_path, file->path) == 0) {
        problem = read_file(file, &was_damaged);
        file->is_unsaved = !problem;
        if (file->root)
            log_at(LOG_INFO, "%s has taken its place", file->spare_path);
    }

    if (problem) {
        CLEANUP(free_memory)
        char *advice = format_message("%s; it is left alone, and no change will be kept", problem);
        log_if_changed(&file->problem, advice, NULL);
        file->is_left_alone = true;
    }
    if (!file->root)
        file->root = must(json_pack("{s:i, s:{}}", "format", FORMAT, file->key));
}

int state_file_open(sd_event *event, const char *state_dir, const char *name, const char *key,
                    struct state_file **out)
{
    struct pool *worker;
    int r = pool_new(event, name, &worker);
    if (r < 0)
        return log_failure(r, "cannot start a thread: %s", strerror(-r));

    struct state_file *file = *out = must(calloc(1, sizeof(*file)));
    file->path = format_message("%s/%s.json", state_dir, name);
    file->key = key;
    file->spare_path = format_message("%s.spare", file->path);
    file->worker = worker;
    load(file);
    return 0;
}

void state_file_changed(struct state_file *file, bool is_urgent)
{
    file->is_unsaved = !file->is_left_alone;
    if (is_urgent) {
        file->next_save_usec = 0;
        state_file_save_if_due(file, now_usec());
    }
}

bool state_file_is_saved(const struct state_file *file)
{
    return !file->is_left_alone && !file->is_unsaved && pool_is_idle(file->worker);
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
    struct state_file *file = job;
    CLEANUP(free_memory) char *draft = format_message("%s.new", file->path);

    file->error = replace(file->spare_path, draft, file->text);
    if (!file->error)
        file->error = replace(file->path, draft, file->text);
}

static void finish_save(void *job)
{
    struct state_file *file = job;
    CLEANUP(free_memory) char *problem = NULL;

    if (file->error)
        problem = format_message("cannot save %s: %s", file->path, strerror(file->error));
    log_if_changed(&file->problem, problem, NULL);
    file->is_unsaved |= file->error != 0;
    free(file->text);
}

static void save(struct state_file *file)
{
    file->text = must(json_dumps(file->root, JSON_INDENT(2) | JSON_REAL_PRECISION(6)));
    file->is_unsaved = false;
    pool_add(file->worker, run_save, finish_save, file);
}

void state_file_save_if_due(struct state_file *file, uint64_t now_usec)
{
    if (file->is_unsaved && now_usec >= file->next_save_usec && pool_is_idle(file->worker)) {
        file->next_save_usec = now_usec + SAVE_USEC;
        save(file);
    }
}

bool state_file_close(struct state_file *file, uint64_t limit_usec)
{
    if (!file)
        return true;
    if (pool_finish(file->worker, limit_usec) && file->is_unsaved)
        save(file);
    if (!pool_finish(file->worker, limit_usec))
        return false;

    pool_free(file->worker);
    json_decref(file->root);
    free(file->path);
    free(file->spare_path);
    free(file->problem);
    free(file);
    return true;
}

const char *state_file_problem(const struct state_file *file)
{
    return file->problem;
}
