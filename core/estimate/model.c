/*
 * One measurement cannot tell seeks from bytes, so the two are learned by a Kalman filter. It moves
 * whichever is less certain, or both, and measurements of different patterns settle them.
 */
#include "model.h"

/* A single spinning disk. Most devices move about this much in the time of a seek. */
#define PRIOR_SEEK_SECONDS 0.01
#define PRIOR_SEEK_BYTES   262144.0

/* Nothing is known of the speed. The ratio of the two costs is within a factor of two or so. */
#define PRIOR_SPEED_VARIANCE 25.0
#define PRIOR_RATIO_VARIANCE 0.3

/* The speed may drift by a tenth in five seconds, and is never taken to be quite unknown again. */
#define DRIFT_VARIANCE_PER_SECOND 0.002
#define MAX_DRIFT_VARIANCE        0.1

/* The model is not linear, so the correction is worked out afresh at each better guess. */
#define ITERATIONS 4

static struct model doubted(double seek_seconds, double byte_seconds, double speed, double ratio)
{
    return (struct model){seek_seconds, byte_seconds, speed + ratio, speed + ratio, speed};
}

struct model model_prior(void)
{
    return doubted(PRIOR_SEEK_SECONDS, PRIOR_SEEK_SECONDS / PRIOR_SEEK_BYTES, PRIOR_SPEED_VARIANCE,
                   PRIOR_RATIO_VARIANCE);
}

struct model model_remembered(double seek_seconds, double byte_seconds)
{
    return doubted(seek_seconds, byte_seconds, MAX_DRIFT_VARIANCE, PRIOR_RATIO_VARIANCE / 4);
}

/* The time that the mean gap takes to pass. */
static double gap_seconds(const struct model *model, struct work work)
{
    return (double)work.gap_bytes / fmax(1, (double)work.near_requests) * model->byte_seconds;
}

/* Gaps between random pages are exponentially distributed, and each costs at most a seek. */
double model_seconds(const struct model *model, struct work work)
{
    double gap = gap_seconds(model, work);
    double reach = gap > 0 ? -gap * expm1(-model->seek_seconds / gap) : 0;

    return (double)(work.requests - work.near_requests) * model->seek_seconds +
           (double)work.near_requests * reach + (double)work.bytes * model->byte_seconds;
}

static double share_of_seeks(const struct model *model, struct work work)
{
    double gap = gap_seconds(model, work),
           passed = gap > 0 ? -expm1(-model->seek_seconds / gap) : 1;
    double seeks = (double)work.requests - (double)work.near_requests * passed;

    return seeks * model->seek_seconds / model_seconds(model, work);
}

static void doubt_speed(struct model *model, double variance)
{
    model->seek_variance += variance;
    model->byte_variance += variance;
    model->covariance += variance;
}

static void correct(struct model *model, struct work work, double seconds, double error)
{
    const struct model before = *model;
    double seek_step = 0, byte_step = 0;
    for (int i = 0; i < ITERATIONS; i++) {
        double seeks = share_of_seeks(model, work), bytes = 1 - seeks;
        double seek_pull = before.seek_variance * seeks + before.covariance * bytes;
        double byte_pull = before.covariance * seeks + before.byte_variance * bytes;
        double spread = seek_pull * seeks + byte_pull * bytes + error * error;
        double miss =
            log(seconds / model_seconds(model, work)) + seeks * seek_step + bytes * byte_step;

        seek_step = seek_pull / spread * miss;
        byte_step = byte_pull / spread * miss;
        *model = (struct model){
            .seek_seconds = before.seek_seconds * exp(seek_step),
            .byte_seconds = before.byte_seconds * exp(byte_step),
            .seek_variance = before.seek_variance - seek_pull * seek_pull / spread,
            .byte_variance = before.byte_variance - byte_pull * byte_pull / spread,
            .covariance = before.covariance - seek_pull * byte_pull / spread,
        };
    }
}

void model_learn(struct model *model, struct work work, double seconds, double error)
{
    if (work.bytes == 0 || seconds <= 0)
        return;

    /* A surprise is more likely a change in the device than so bad a measurement or model. */
    double surprise = log(seconds / model_seconds(model, work));
    if (fabs(surprise) > 2 * sqrt(error * error + model_variance(model, work)))
        doubt_speed(model, surprise * surprise / 2);
    correct(model, work, seconds, error);
}

double model_variance(const struct model *model, struct work work)
{
    double seeks = share_of_seeks(model, work), bytes = 1 - seeks;

    return model->seek_variance * seeks * seeks + 2 * model->covariance * seeks * bytes +
           model->byte_variance * bytes * bytes;
}

void model_revise(struct model *model, struct work work, double speed, double variance)
{
    double seconds = model_seconds(model, work) / speed, before = model_variance(model, work);

    /* It is learned as if it were exact, and then doubted as much as it has to be. */
    doubt_speed(model, fmax(0, variance - before));
    const struct model old = *model;
    double kept = variance / model_variance(model, work);
    correct(model, work, seconds, 0);
    model->seek_variance += kept * (old.seek_variance - model->seek_variance);
    model->byte_variance += kept * (old.byte_variance - model->byte_variance);
    model->covariance += kept * (old.covariance - model->covariance);
}

void model_doubt(struct model *model)
{
    doubt_speed(model, PRIOR_SPEED_VARIANCE);
}

void model_age(struct model *model, double seconds)
{
    if (fmin(model->seek_variance, model->byte_variance) < MAX_DRIFT_VARIANCE)
        doubt_speed(model, DRIFT_VARIANCE_PER_SECOND * seconds);
}
