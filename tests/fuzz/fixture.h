/* What the fuzzers share. Their files are in $TMPDIR, for the caller to remove. */
#pragma once

#include <assert.h>

#include "base/cleanup.h"
#include "daemon/manager.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

const char *scratch_directory(void);

/* A daemon without probes or a timer. This process works in its one cluster's data directory. */
struct manager *fixture_daemon(void);

/* Returns a socket that does not block. */
int fixture_connect(const char *name, int type);

/* Runs the daemon's event loop until it has nothing to do. */
void fixture_settle(void);
