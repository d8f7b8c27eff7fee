/* An attached probe may never fire, so each signal is proved on a scratch file at start-up. */
#pragma once

#include "probes.h"

enum signal {
    SIGNAL_DIRTY_PAGES,
    SIGNAL_WRITEBACK,
    SIGNAL_DEVICE_WRITES,
    SIGNAL_DEVICE_READS,
    SIGNAL_DATA_FSYNCS, /* pacing can do without this one and the next */
    SIGNAL_WAL_FLUSHES,
    SIGNALS
};

enum proof {
    PROOF_MISSING,
    PROOF_UNTESTED,
    PROOF_FIRED
};

const char *signal_name(enum signal signal);

/* Returns NULL, or a new string that says why no test could be made. Then all are untested. */
char *selftest_run(struct probes *probes, const char *state_dir, enum proof proofs[SIGNALS],
                   bool *ext4_timer_works);
