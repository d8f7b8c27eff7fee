/* The policies. All have the same interface, and several can be combined. */
#pragma once

#include "advice.h"

/* A set of these has a bit for each. The empty set is `observe`. */
enum policy {
    POLICY_ADAPTIVE,
    POLICY_FSYNC_RATIO,
    POLICY_WRITE_RAMP,
    POLICY_FSYNC_SPREAD,
    POLICY_FSYNC_PAUSE,
    POLICY_EARLY_WRITEBACK,
    POLICIES
};

static inline bool policy_is_in(unsigned set, enum policy policy)
{
    return set >> policy & 1;
}

const char *policy_name(enum policy policy);

struct advice policies_advise(const struct situation *situation, struct policy_memory *memory);
