#include "worker.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include "cleanup.h"

struct worker {
    pthread_t thread;
    sem_t started, finished; /* these hand the job's memory back and forth */
    int wake_fd;
    sd_event_source *wake;
    job_function *run, *done; /* NULL when idle */
    void *job;
};

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    for (wait_for(&worker->started); worker->run; wait_for(&worker->started)) {
        worker->run(worker->job);
        sem_post(&worker->finished);
        eventfd_write(worker->wake_fd, 1);
    }
    return NULL;
}

static void conclude(struct worker *worker)
{
    job_function *done = worker->done;

    worker->run = worker->done = NULL;
    done(worker->job);
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct worker *worker = userdata;
    eventfd_t unused;

    /* worker_finish may have concluded the job already. */
    if (eventfd_read(fd, &unused) == 0 && sem_trywait(&worker->finished) == 0)
        conclude(worker);
    return 0;
}

int worker_new(sd_event *event, const char *name, struct worker **out)
{
    CLEANUP(close_fd) int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return -errno;

    struct worker *worker = must(calloc(1, sizeof(*worker)));
    worker->wake_fd = fd;
    sem_init(&worker->started, 0, 0);
    sem_init(&worker->finished, 0, 0);
    int r = sd_event_add_io(event, &worker->wake, fd, EPOLLIN, on_wake, worker);
    if (r >= 0)
        r = -pthread_create(&worker->thread, NULL, work, worker);
    if (r < 0) {
        sd_event_source_unref(worker->wake);
        free(worker);
        return r;
    }
    pthread_setname_np(worker->thread, name);
    take_fd(&fd);
    *out = worker;
    return 0;
}

bool worker_is_idle(const struct worker *worker)
{
    return !worker->run;
}

void worker_start(struct worker *worker, job_function *run, job_function *done, void *job)
{
    assert(worker_is_idle(worker));
    worker->run = run;
    worker->done = done;
    worker->job = job;
    sem_post(&worker->started);
}

bool worker_finish(struct worker *worker, uint64_t limit_usec)
{
    struct timespec limit = {(time_t)(limit_usec / 1000000), (long)(limit_usec % 1000000 * 1000)};

    if (!worker_is_idle(worker) && sem_clockwait(&worker->finished, CLOCK_MONOTONIC, &limit) == 0)
        conclude(worker);
    return worker_is_idle(worker);
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    assert(worker_is_idle(worker));
    sem_post(&worker->started);
    pthread_join(worker->thread, NULL);
    sd_event_source_unref(worker->wake);
    close(worker->wake_fd);
    free(worker);
}
