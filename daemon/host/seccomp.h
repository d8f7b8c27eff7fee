/* A seccomp filter, so that no mistake in the daemon or in a library can make these calls. */
#pragma once

#include <stdbool.h>

/*
 * From now on they fail with EPERM, in this thread and in those that it starts. LeakSanitizer needs
 * `spares_ptrace`, to stop the threads at exit. Returns a negative errno on failure.
 */
int seccomp_confine(bool spares_ptrace);
