#include "pool.h"

#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/cleanup.h"
#include "base/clock.h"

/* Far longer than a round of jobs takes when every mount answers. */
#define PATIENCE_USEC (250 * USEC_PER_MSEC)

/* Twice what the most clusters need if all of them hang. */
#define MAX_THREADS 256

struct task {
    STAILQ_ENTRY(task) link;
    job_function *run, *done;
    void *job;
};

STAILQ_HEAD(tasks, task);

struct pool {
    const char *name;
    int wake_fd;
    sd_event_source *wake, *timer;
    size_t task_count;  /* added, and not yet done */
    uint64_t grow_usec; /* when jobs will have waited too long; zero if none is known to wait */

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t changed;
    struct tasks waiting, finished;
    size_t thread_count, idle_count;
    bool is_closing;
};

/* Returns NULL if the thread is to end. One idle thread is enough. */
static struct task *next_task(struct pool *pool)
{
    while (STAILQ_EMPTY(&pool->waiting)) {
        if (pool->is_closing || pool->idle_count > 0)
            return NULL;
        pool->idle_count++;
        pthread_cond_wait(&pool->changed, &pool->lock);
        pool->idle_count--;
    }
    struct task *task = STAILQ_FIRST(&pool->waiting);
    STAILQ_REMOVE_HEAD(&pool->waiting, link);
    return task;
}

static void *work(void *argument)
{
    struct pool *pool = argument;

    pthread_mutex_lock(&pool->lock);
    for (struct task *task; (task = next_task(pool));) {
        pthread_mutex_unlock(&pool->lock);
        task->run(task->job);
        pthread_mutex_lock(&pool->lock);
        STAILQ_INSERT_TAIL(&pool->finished, task, link);

        /* The loop is woken once for a whole round. If the round's end hangs, the timer does it. */
        if (STAILQ_EMPTY(&pool->waiting))
            eventfd_write(pool->wake_fd, 1);
    }
    pool->thread_count--;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* The caller holds the lock. */
static int add_thread(struct pool *pool)
{
    pthread_t thread;

    int r = pool->thread_count < MAX_THREADS ? -pthread_create(&thread, NULL, work, pool) : -EAGAIN;
    if (r < 0)
        return r;
    pthread_setname_np(thread, pool->name);
    pthread_detach(thread);
    pool->thread_count++;
    return 0;
}

static void grow_at(struct pool *pool, uint64_t usec)
{
    pool->grow_usec = usec;
    sd_event_source_set_time(pool->timer, usec ?: UINT64_MAX);
}

/* Concludes the jobs that have finished, and finds threads for those that are kept waiting. */
static void tend(struct pool *pool)
{
    struct tasks finished = STAILQ_HEAD_INITIALIZER(finished);
    uint64_t now = now_usec();
    eventfd_t unused;

    eventfd_read(pool->wake_fd, &unused);
    pthread_mutex_lock(&pool->lock);
    STAILQ_CONCAT(&finished, &pool->finished);
    if (STAILQ_EMPTY(&pool->waiting)) {
        grow_at(pool, 0);
    } else if (now >= pool->grow_usec) {
        /* Doubling soon gets past many clusters on one mount. What fails is tried again. */
        for (size_t count = pool->idle_count ? 0 : pool->thread_count; count > 0; count--)
            add_thread(pool);
        grow_at(pool, now + PATIENCE_USEC);
    }
    pthread_mutex_unlock(&pool->lock);

    for (struct task *task = STAILQ_FIRST(&finished), *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        pool->task_count--;
        task->done(task->job);
        free(task);
    }
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    tend(userdata);
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t due, void *userdata)
{
    tend(userdata);
    return 0;
}

int pool_new(sd_event *event, const char *name, struct pool **out)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return -errno;

    struct pool *pool = must(malloc(sizeof(*pool)));
    *pool = (struct pool){.name = name,
                          .wake_fd = fd,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .waiting = STAILQ_HEAD_INITIALIZER(pool->waiting),
                          .finished = STAILQ_HEAD_INITIALIZER(pool->finished)};
    int r = sd_event_add_io(event, &pool->wake, fd, EPOLLIN, on_wake, pool);
    if (r >= 0 &&
        (r = sd_event_add_time(event, &pool->timer, CLOCK_MONOTONIC, UINT64_MAX, PATIENCE_USEC / 10,
                               on_timer, pool)) >= 0 &&
        (r = sd_event_source_set_enabled(pool->timer, SD_EVENT_ON)) >= 0) {
        pthread_mutex_lock(&pool->lock);
        r = add_thread(pool);
        pthread_mutex_unlock(&pool->lock);
    }
    if (r < 0) {
        pool_free(pool);
        return r;
    }
    *out = pool;
    return 0;
}

void pool_add(struct pool *pool, job_function *run, job_function *done, void *job)
{
    struct task *task = must(malloc(sizeof(*task)));

    *task = (struct task){.run = run, .done = done, .job = job};
    pool->task_count++;
    if (!pool->grow_usec)
        grow_at(pool, now_usec() + PATIENCE_USEC);

    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->waiting, task, link);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->changed);
}

bool pool_is_idle(const struct pool *pool)
{
    return pool->task_count == 0;
}

bool pool_finish(struct pool *pool, uint64_t limit_usec)
{
    for (uint64_t now; tend(pool), pool->task_count > 0 && (now = now_usec()) < limit_usec;) {
        uint64_t usec = MIN(limit_usec - now, PATIENCE_USEC);
        poll(&(struct pollfd){.fd = pool->wake_fd, .events = POLLIN}, 1,
             (int)(usec / USEC_PER_MSEC) + 1);
    }
    return pool_is_idle(pool);
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    assert(pool_is_idle(pool));
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_cond_broadcast(&pool->changed);
    while (pool->thread_count > 0)
        pthread_cond_wait(&pool->changed, &pool->lock);
    pthread_mutex_unlock(&pool->lock);

    sd_event_source_unref(pool->timer);
    sd_event_source_unref(pool->wake);
    close(pool->wake_fd);
    free(pool);
}
