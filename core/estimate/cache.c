#include "cache.h"

#define LANE_STEP  0.077 /* the logarithm of the ratio between neighbours */
#define MODEL_LANE 60

/* WAL stays until the elevator gets to it, so a cache does not always fill at the same reckoning.
 */
#define SIZE_ERROR 0.7

/* The lower this is, the less a wild reading counts against a speed. */
#define TAIL 4.0

static double speed_of(int lane)
{
    return exp((lane - MODEL_LANE) * LANE_STEP);
}

/* Each kind of write leaves in step with the whole. */
void cache_pour(struct cache *cache, const struct model *model, struct work work, double seconds)
{
    double added = model_seconds(model, work), done = seconds * speed_of(0), step = exp(LANE_STEP);

    for (int lane = 0; lane < CACHE_LANES; lane++) {
        struct contents *c = &cache->lanes[lane];
        double all = c->seconds + added;

        *c = all > done ? (struct contents){(c->bytes + (double)work.bytes) * (1 - done / all),
                                            all - done, c->busy_seconds + seconds, c->was_full}
                        : (struct contents){0};
        done *= step;
    }
}

struct contents cache_contents(const struct cache *cache, double speed)
{
    int lane = (int)fmin(CACHE_LANES - 1, fmax(0, MODEL_LANE + round(log(speed) / LANE_STEP)));
    struct contents contents = cache->lanes[lane];

    contents.seconds /= speed_of(lane);
    return contents;
}

void cache_fill(struct cache *cache, double bytes, double seconds)
{
    for (int lane = 0; lane < CACHE_LANES; lane++)
        cache->lanes[lane] = (struct contents){bytes, seconds, 0, bytes > 0};
}

/* Student's distribution, for a ratio whose logarithm should be about zero. */
static double likelihood(double ratio, double error)
{
    double miss = log(ratio) / error;

    return pow(1 + miss * miss / TAIL, -(TAIL + 1) / 2);
}

struct likely_speed cache_weigh_speeds(const struct cache *cache, uint64_t cache_bytes,
                                       double model_error, double measured, double measured_error)
{
    double weights[CACHE_LANES], sum = 0, spread = 0;
    int best = MODEL_LANE;

    for (int lane = 0; lane < CACHE_LANES; lane++) {
        double held = cache->lanes[lane].bytes;
        double fullness = cache_bytes ? fmax(held / (double)cache_bytes, 0.1) : 1;

        weights[lane] = likelihood(speed_of(lane), model_error) *
                        likelihood(speed_of(lane) / measured, measured_error) *
                        likelihood(fullness, SIZE_ERROR);
        sum += weights[lane];
    }
    for (int lane = 1; lane < CACHE_LANES - 1; lane++)
        best = weights[lane] > weights[best] ? lane : best;
    for (int lane = 0; lane < CACHE_LANES; lane++)
        spread += weights[lane] / sum * pow((lane - best) * LANE_STEP, 2);

    /* The peak lies between lanes, where a parabola through the best and its neighbours has it. */
    double below = weights[best - 1], above = weights[best + 1];
    double bend = 2 * weights[best] - below - above;
    double shift = bend > 0 ? fmax(-0.5, fmin(0.5, (above - below) / bend / 2)) : 0;
    return (struct likely_speed){speed_of(best) * exp(shift * LANE_STEP),
                                 spread + LANE_STEP * LANE_STEP / 4};
}
