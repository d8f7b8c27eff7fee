#include "discovery.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"

/* Each cluster makes a round dearer, so with very many they are further apart. */
#define ROUND_USEC             (5 * USEC_PER_SEC)
#define ROUND_USEC_PER_CLUSTER (200 * USEC_PER_MSEC)

/* Any local user can ask for a round, by connecting. */
#define MIN_ROUND_USEC (500 * USEC_PER_MSEC)

/* A visit takes under a millisecond, or a few seeks. A start waits this long for a hung mount. */
#define ANSWER_USEC (2 * USEC_PER_SEC)

/* Any local user can add to the list of directories that do not answer. */
#define MAX_LISTED_BYTES 1000

#define SILENCE "no answer from %s, or from where a link in it leads; does a mount hang?"

/* A visit that hangs keeps its round's census. Only the event loop counts the references. */
struct shared_census {
    struct discovery *discovery;
    unsigned references;
    struct census census;
};

/* A data directory. A configured one is known by its path, and any other by its id. */
struct target {
    TAILQ_ENTRY(target) link;
    char *path;
    struct file_id id;   /* zero if it is configured */
    bool is_wanted;      /* by the latest round */
    struct layout known; /* its last answer */

    struct shared_census *visit; /* NULL unless one is running */
    bool is_silent;              /* that visit has outlasted its round */
    struct layout fresh;         /* the visit's */
};

enum stage {
    STAGE_RESTING,
    STAGE_CENSUS,
    STAGE_VISITS,
    STAGE_CLOSED
};

struct discovery {
    struct inventory *inventory;
    struct pool *pool;
    TAILQ_HEAD(, target) targets;
    enum stage stage;
    uint64_t began_usec, next_usec;
    uint64_t limit_usec; /* of the stage */
    char *census_problem;
};

static void census_unref(struct shared_census *shared)
{
    if (--shared->references > 0)
        return;
    census_free(&shared->census);
    free(shared);
}

static struct target *find_target(const struct discovery *d, const char *path, struct file_id id)
{
    struct target *target;

    TAILQ_FOREACH (target, &d->targets, link)
        if (file_id_compare(target->id, id) == 0 && (id.device || strcmp(target->path, path) == 0))
            return target;
    return NULL;
}

static void want_target(struct discovery *d, const char *path, struct file_id id)
{
    struct target *target = find_target(d, path, id);

    if (!target) {
        target = must(calloc(1, sizeof(*target)));
        target->path = must(strdup(path));
        target->id = id;
        TAILQ_INSERT_TAIL(&d->targets, target, link);
    }
    target->is_wanted = true;
}

/* One that hangs is kept, so that it gets no second thread if it is wanted again. */
static void drop_unwanted_targets(struct discovery *d)
{
    for (struct target *target = TAILQ_FIRST(&d->targets), *next; target; target = next) {
        next = TAILQ_NEXT(target, link);
        if (target->is_wanted || target->visit)
            continue;
        TAILQ_REMOVE(&d->targets, target, link);
        layout_free(&target->known);
        free(target->path);
        free(target);
    }
}

static const struct layout *layout_at(const struct layout *layouts, size_t count, struct file_id id)
{
    for (size_t i = 0; i < count; i++)
        if (layouts[i].dir_count > 0 && file_id_compare(layouts[i].dirs[0].id, id) == 0)
            return &layouts[i];
    return NULL;
}

/* Each of the two lists borrows the targets' answers, and owns only the layouts' problems. */
static size_t list_configured(const struct discovery *d, struct layout *layouts)
{
    const struct config *config = d->inventory->config;
    size_t count = 0;

    for (size_t i = 0; i < config->cluster_count; i++) {
        const struct config_section *section = &config->clusters[i];
        char *path = section->settings.data_directory;
        const struct target *target = find_target(d, path, (struct file_id){0});
        struct layout layout = target->known;
        const struct layout *twin =
            layout.dir_count > 0 ? layout_at(layouts, count, layout.dirs[0].id) : NULL;

        if (twin)
            layout = (struct layout){
                .problem = format_message("%s is also the data_directory of [cluster %s]; keep one",
                                          path, twin->name)};
        else if (target->is_silent)
            layout.problem = format_message(SILENCE, path);
        else if (layout.problem)
            layout.problem = must(strdup(layout.problem));
        layout.data_directory = path;
        memcpy(layout.name, section->name, sizeof(layout.name));
        layouts[count++] = layout;
    }
    return count;
}

static void add_to_list(char **list, const char *path)
{
    CLEANUP(free_memory) char *before = *list;

    *list = !before                             ? must(strdup(path))
            : strlen(before) < MAX_LISTED_BYTES ? format_message("%s or %s", before, path)
                                                : must(strdup(before));
}

/* `*problem` becomes a new string, if there is one that belongs to no cluster. */
static size_t list_discovered(const struct discovery *d, struct layout *layouts, char **problem)
{
    CLEANUP(free_memory) char *silent = NULL;
    const char *other = d->census_problem;
    const struct target *target;
    size_t count = 0;
    bool is_full = false;

    TAILQ_FOREACH (target, &d->targets, link) {
        struct layout layout = target->known;
        if (!target->is_wanted)
            continue;
        if (layout.dir_count == 0 && target->is_silent) {
            add_to_list(&silent, target->path);
        } else if (layout.dir_count == 0) {
            other = other ?: layout.problem;
        } else if (count == MAX_CLUSTERS) {
            is_full = true;
        } else {
            layout.problem = target->is_silent ? format_message(SILENCE, layout.data_directory)
                             : layout.problem  ? must(strdup(layout.problem))
                                               : NULL;
            layouts[count++] = layout;
        }
    }
    *problem = silent    ? format_message(SILENCE, silent)
               : is_full ? format_message("only %d clusters are watched", MAX_CLUSTERS)
               : other   ? must(strdup(other))
                         : NULL;
    return count;
}

static void end_round(struct discovery *d)
{
    struct inventory *inventory = d->inventory;
    struct layout layouts[MAX_CLUSTERS];
    CLEANUP(free_memory) char *problem = NULL;
    struct target *target;

    d->stage = STAGE_RESTING;
    TAILQ_FOREACH (target, &d->targets, link)
        target->is_silent = target->visit != NULL;

    size_t count = inventory->config->cluster_count > 0 ? list_configured(d, layouts)
                                                        : list_discovered(d, layouts, &problem);
    inventory_update(inventory, layouts, count);
    log_if_changed(&inventory->problem, problem, NULL);
    for (size_t i = 0; i < count; i++)
        free(layouts[i].problem);
}

static void end_round_if_answered(struct discovery *d)
{
    const struct target *target;

    TAILQ_FOREACH (target, &d->targets, link)
        if (target->visit && !target->is_silent)
            return;
    if (d->stage == STAGE_VISITS)
        end_round(d);
}

static void run_visit(void *job)
{
    struct target *target = job;

    if (target->id.device)
        layout_discover(&target->fresh, target->id, &target->visit->census);
    else
        layout_resolve(&target->fresh, target->path, &target->visit->census);
}

static void finish_visit(void *job)
{
    struct target *target = job;
    struct discovery *d = target->visit->discovery;

    layout_free(&target->known);
    target->known = target->fresh;
    target->fresh = (struct layout){0};
    census_unref(target->visit);
    target->visit = NULL;

    /* A late answer goes by an old census. It serves if the next visit is late too. */
    d->inventory->is_stale |= target->is_silent;
    target->is_silent = false;
    end_round_if_answered(d);
}

static void begin_visits(struct discovery *d, struct shared_census *shared)
{
    const struct config *config = d->inventory->config;
    const struct census *census = &shared->census;
    struct target *target;

    TAILQ_FOREACH (target, &d->targets, link)
        target->is_wanted = false;
    for (size_t i = 0; i < config->cluster_count; i++)
        want_target(d, config->clusters[i].settings.data_directory, (struct file_id){0});
    for (size_t i = 0; config->cluster_count == 0 && i < census->postmaster_count; i++)
        want_target(d, census->postmasters[i].directory, census->postmasters[i].id);
    drop_unwanted_targets(d);

    TAILQ_FOREACH (target, &d->targets, link)
        if (!target->visit) {
            target->visit = shared;
            shared->references++;
            pool_add(d->pool, run_visit, finish_visit, target);
        }
    free(d->census_problem);
    d->census_problem = census->problem ? must(strdup(census->problem)) : NULL;
    d->stage = STAGE_VISITS;
    d->limit_usec = now_usec() + ANSWER_USEC;
    end_round_if_answered(d);
}

static void run_census(void *job)
{
    census_take(&((struct shared_census *)job)->census);
}

static void finish_census(void *job)
{
    struct shared_census *shared = job;
    struct discovery *d = shared->discovery;

    /* A passing shortage must not make every cluster seem to have stopped. */
    if (d->stage == STAGE_CENSUS && is_shortage(shared->census.error))
        d->stage = STAGE_RESTING;
    if (d->stage == STAGE_CENSUS)
        begin_visits(d, shared);
    census_unref(shared);
}

static void begin_round(struct discovery *d, uint64_t now)
{
    struct shared_census *shared = must(malloc(sizeof(*shared)));
    uint64_t usec = 0;

    FOR_EACH_CLUSTER (cluster, &d->inventory->clusters)
        usec += ROUND_USEC_PER_CLUSTER;
    d->stage = STAGE_CENSUS;
    d->began_usec = now;
    d->next_usec = now + MAX(usec, ROUND_USEC);
    d->limit_usec = now + ROUND_USEC;
    *shared = (struct shared_census){.discovery = d, .references = 1};
    pool_add(d->pool, run_census, finish_census, shared);
}

void discovery_step(struct discovery *d, uint64_t now)
{
    if (d->inventory->is_stale)
        d->next_usec = MIN(d->next_usec, d->began_usec + MIN_ROUND_USEC);
    d->inventory->is_stale = false;
    if (d->stage == STAGE_CENSUS && now >= d->limit_usec)
        log_if_changed(&d->inventory->problem,
                       "no answer from /proc, so no further cluster is found", NULL);
    if (d->stage == STAGE_VISITS && now >= d->limit_usec)
        end_round(d);
    if (d->stage == STAGE_RESTING && now >= d->next_usec)
        begin_round(d, now);
}

void discovery_restart(struct discovery *d)
{
    /* The targets are those of the old configuration, so this round must not end. */
    if (d->stage == STAGE_VISITS)
        d->stage = STAGE_RESTING;
    d->next_usec = 0;
}

int discovery_open(struct inventory *inventory, struct discovery **out)
{
    struct pool *pool;
    int r = pool_new(inventory->event, "discovery", &pool);
    if (r < 0)
        return log_failure(r, "cannot start a thread: %s", strerror(-r));

    struct discovery *d = *out = must(calloc(1, sizeof(*d)));
    d->inventory = inventory;
    d->pool = pool;
    TAILQ_INIT(&d->targets);
    begin_round(d, now_usec());

    /* The limit moves once the census is taken. */
    pool_finish(pool, now_usec() + ANSWER_USEC);
    pool_finish(pool, d->limit_usec);
    discovery_step(d, now_usec());
    return 0;
}

bool discovery_close(struct discovery *d, uint64_t limit_usec)
{
    struct target *target;

    if (!d)
        return true;
    d->stage = STAGE_CLOSED;
    if (!pool_finish(d->pool, limit_usec))
        return false;

    TAILQ_FOREACH (target, &d->targets, link)
        target->is_wanted = false;
    drop_unwanted_targets(d);
    pool_free(d->pool);
    free(d->census_problem);
    free(d);
    return true;
}
