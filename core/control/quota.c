#include "quota.h"

/* The rest is for a burst of commits. */
#define SHARE 0.9

/* A commit may wait behind all that was saved up. */
#define MAX_CREDIT_SECONDS 0.03

/* The kernel forgets an excess once it has been written. */
#define MAX_DEBT_SECONDS 1.0

#define TREND_SECONDS 3.0

bool quota_is_set(const struct quota *quota)
{
    return quota->limit.iops > 0 || quota->limit.bytes_per_second > 0;
}

static double seconds_for(const struct quota *quota, struct work work)
{
    struct capacity limit = quota->limit;

    return fmax(limit.iops > 0 ? (double)work.requests / limit.iops : 0,
                limit.bytes_per_second > 0 ? (double)work.bytes / limit.bytes_per_second : 0);
}

void quota_step(struct quota *quota, struct work used, struct work own, double seconds)
{
    /* Some kernels count a request only once they have let it through. */
    double spent = fmax(seconds_for(quota, used), seconds_for(quota, own));

    smooth(&quota->others, (spent - seconds_for(quota, own)) / seconds, seconds, TREND_SECONDS);
    quota->credit =
        fmin(MAX_CREDIT_SECONDS, fmax(-MAX_DEBT_SECONDS, quota->credit - spent + SHARE * seconds));
}

double quota_cost_in(const struct quota *quota, struct work pattern, double seconds)
{
    double needed = seconds_for(quota, pattern);

    return needed > 0 ? work_cost(pattern) * seconds / needed : INFINITY;
}

double quota_pass_seconds(const struct quota *quota, struct work work)
{
    return seconds_for(quota, work) / fmax(SHARE / 10, SHARE - quota->others);
}
