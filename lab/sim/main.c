/* sim [--trace] [--draw SEED] [FIELD=VALUE...]: one scenario. The fields are in sim.h. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

int main(int argc, char **argv)
{
    struct scenario scenario = scenario_default();
    bool traces = false;

    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--trace") == 0) {
            traces = true;
        } else if (strcmp(argv[i], "--draw") == 0 && i + 1 < argc) {
            scenario = scenario_from_seed(strtoull(argv[++i], NULL, 10));
        } else if (!scenario_set(&scenario, argv[i])) {
            fprintf(stderr,
                    "sim: \"%s\" is no field of lab/sim/sim.h, or not a value for it\n"
                    "usage: sim [--trace] [--draw SEED] [FIELD=VALUE...]\n"
                    "as in: sim --trace tps=1100 policy=adaptive module=1\n",
                    argv[i]);
            return 2;
        }
    }
    scenario.trace = traces ? stdout : NULL;

    struct outcome outcome = sim_run(&scenario);
    printf("%s, %" PRIu64
           " tps: %.2f%% late, p99 %.1f ms, worst %.0f ms; longest checkpoint %.1f s "
           "(%.0f%% of its budget), sync %.1f s; %u stalls; %.0f iops, cache %.0f MB; "
           "written %.0f kB/s, drained %.0f kB/s; deferred %.0f%% of the time, ended %u times; "
           "%" PRIu64 " reads by others; load %.1f s\n",
           scenario.disk, scenario.tps, 100 * outcome.late_share, outcome.p99_ms, outcome.max_ms,
           outcome.longest_checkpoint_seconds, 100 * outcome.latest_share,
           outcome.longest_sync_seconds, outcome.stalls, knowledge_capacity(&outcome.known).iops,
           (double)outcome.known.cache_bytes / 1e6, outcome.written_bytes_per_second / 1e3,
           outcome.drained_bytes_per_second / 1e3, 100 * outcome.deferred_share,
           outcome.deferrals_ended, outcome.neighbour_reads, outcome.load_seconds);
    return 0;
}
