/* An attached probe may never fire, so each signal is proved on a scratch file at start-up. */
#pragma once

#include "probes.h"

const char *signal_name(enum signal signal);

/*
 * Loads the probes and tests them. Returns NULL, or a new string that says why they are untested
 * or, if `*out` is NULL, why they cannot run.
 */
char *selftest_start_probes(const char *state_dir, bool verbose, struct probes **out);
