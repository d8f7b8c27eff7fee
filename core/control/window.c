#include "window.h"

/* Even the slowest device gets a queue, or its capacity would never show. */
#define MIN_WINDOW     4.0
#define INITIAL_WINDOW 32.0
#define MAX_WINDOW     2048.0

/* It doubles in about this time, and can halve in one step. */
#define DOUBLING_SECONDS 0.2

#define STANDING_SECONDS 3.0

void window_init(struct window *window)
{
    *window = (struct window){.cost = INITIAL_WINDOW};
}

/*
 * Reads that are always in flight would keep the window shut for good, so they are left out of it.
 * A pile-up above them still counts, as do all while they wait too long: the drain then gives way.
 */
static void observe_reads(struct window *window, const struct sample *sample, bool is_congested)
{
    double seconds = sample_seconds(sample);
    double depth = seconds_of(sample->reads.latency_usec) / seconds; /* by Little's law */

    smooth(&window->standing_reads, depth, seconds, STANDING_SECONDS);
    window->standing_reads = fmin(window->standing_reads, is_congested ? 0 : sample->in_flight);
}

void window_adjust(struct window *window, const struct sample *sample,
                   const struct congestion *congestion, double aim_usec, double seconds)
{
    double queueing = congestion->queueing_usec;

    observe_reads(window, sample, congestion->congested_usec > 0);
    if (queueing > aim_usec)
        window->cost *= fmax(0.5, sqrt(aim_usec / queueing));
    else if (window->was_binding)
        window->cost *= exp2(seconds / DOUBLING_SECONDS * (1 - queueing / aim_usec));
    window->cost = fmin(MAX_WINDOW, fmax(MIN_WINDOW, window->cost));
}

double window_room(const struct window *window, uint32_t in_flight)
{
    return window->cost - (in_flight - window->standing_reads) * page_cost();
}

bool window_is_shut(const struct window *window)
{
    return window->cost < 2 * MIN_WINDOW;
}
