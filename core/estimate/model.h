/*
 * How long a device takes over some work, behind any cache. It moves bytes at one speed. To reach a
 * request it seeks, or lets the gap pass at that same speed if that is quicker, which is why a
 * dense sorted sweep is cheap. A device with no arm fits too: its seek is the cost of any request.
 */
#pragma once

#include "core/measure/sample.h"

struct model {
    double seek_seconds, byte_seconds;

    /* The covariance of their logarithms: how far each may be wrong, and how far together. */
    double seek_variance, byte_variance, covariance;
};

/* A slow disk, with no confidence in it. */
struct model model_prior(void);

/* One that was learned long ago. */
struct model model_remembered(double seek_seconds, double byte_seconds);

double model_seconds(const struct model *model, struct work work);

/* Takes in that `work` took `seconds`, give or take a share of `error`. */
void model_learn(struct model *model, struct work work, double seconds, double error);

/* Of the logarithm of model_seconds(). */
double model_variance(const struct model *model, struct work work);

/* Makes the model `speed` times as fast at such work, and leaves it that variance there. */
void model_revise(struct model *model, struct work work, double speed, double variance);

/* Keeps only the ratio of its two costs. */
void model_doubt(struct model *model);

/* Devices change, so confidence fades as time passes. */
void model_age(struct model *model, double seconds);
