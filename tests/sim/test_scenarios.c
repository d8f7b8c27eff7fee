/* The core in the simulator. Virtual time makes every figure here the same at each run. */
#include <pthread.h>
#include <string.h>

#include "lab/sim/sim.h"
#include "tests/unit/unit.h"

#define SEEDS       200
#define QUICK_SEEDS 30
#define THREADS     2

#define ADAPTIVE (1U << POLICY_ADAPTIVE)
#define NVME     "disk=cloud iops=500000 bytes_per_second=3000000000 latency_usec=20"

/* The seeded scenarios and the terabyte take nearly all the time, so TEST_QUICK cuts those. */
static bool is_quick(void)
{
    return getenv("TEST_QUICK") != NULL;
}

struct contest {
    struct scenario scenario;
    struct outcome stock, alone, module;
};

static struct scenario with(const char *const *assignments)
{
    struct scenario scenario = scenario_default();
    for (; *assignments; assignments++)
        assert_true(scenario_set(&scenario, *assignments));
    return scenario;
}

#define ORDINARY(...) with((const char *const[]){"shared_buffers_mb=384", __VA_ARGS__, NULL})

/* Few buffers, short intervals and no flusher, so that only the fsyncs are at stake. */
#define WITH(...)                                                                                  \
    with((const char *const[]){"checkpoint_seconds=30", "expiry_seconds=0", "preload_seconds=0",   \
                               "wbt=0", "warmup_seconds=10", "seconds=70",                         \
                               "first_checkpoint_at=100000", __VA_ARGS__, NULL})

static struct outcome run_with_module(struct scenario scenario)
{
    scenario.policies = ADAPTIVE;
    scenario.module = 1;
    return sim_run(&scenario);
}

struct contests {
    struct contest *each;
    size_t count, next;
};

static void *work(void *argument)
{
    struct contests *contests = argument;

    for (size_t i;
         (i = __atomic_fetch_add(&contests->next, 1, __ATOMIC_RELAXED)) < contests->count;) {
        struct contest *contest = &contests->each[i];
        struct scenario alone = contest->scenario;
        alone.policies = ADAPTIVE;
        contest->stock = sim_run(&contest->scenario);
        contest->alone = sim_run(&alone);
        contest->module = run_with_module(contest->scenario);
    }
    return NULL;
}

/* What must hold on any disk, under any load. */
static void check_bounds(const struct contest *contest, size_t number)
{
    const struct outcome *stock = &contest->stock, *each[] = {&contest->alone, &contest->module};

    /* Without the module the background writer's bursts remain, and the drain tips some over. */
    const double extra_stalls[] = {30, 10}, late_factors[] = {1.25, 1};
    double minutes = (double)contest->scenario.seconds / 60;

    for (size_t i = 0; i < LENGTH(each); i++) {
        const char *broken = NULL;
        if (each[i]->late_share > stock->late_share * late_factors[i] + 0.005)
            broken = "latency";
        if (each[i]->latest_share > (stock->latest_share > 1 ? stock->latest_share * 1.1 : 1))
            broken = "the deadline";
        if (each[i]->stalls > stock->stalls + extra_stalls[i] * minutes)
            broken = "oscillation";
        if (broken)
            fail_msg("scenario %zu, %s the module, breaks the bound on %s", number,
                     i ? "with" : "without", broken);
    }
}

static void hold(struct contest *each, size_t count)
{
    struct contests contests = {each, count, 0};
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &contests), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < count; i++)
        check_bounds(&each[i], i + 1);
}

static void assert_cured(struct contest *each, size_t count)
{
    hold(each, count);
    for (size_t i = 0; i < count; i++)
        if (each[i].stock.late_share < 0.01 ||
            each[i].module.late_share > each[i].stock.late_share / 10)
            fail_msg("scenario %zu: %.2f%% late against stock's %.2f%%", i + 1,
                     100 * each[i].module.late_share, 100 * each[i].stock.late_share);
}

/* `build/sim --draw N` repeats scenario N. */
TEST(seeded_disks_and_loads_stay_within_bounds)
{
    CLEANUP(free_memory) struct contest *each = must(calloc(SEEDS, sizeof(*each)));
    double stock = 0, alone = 0, module = 0, cured = 0;

    for (size_t i = 0; i < SEEDS; i++)
        each[i].scenario = scenario_from_seed(i + 1);
    hold(each, is_quick() ? QUICK_SEEDS : SEEDS);
    if (is_quick())
        return; /* so few say little about the means */
    for (size_t i = 0; i < SEEDS; i++) {
        stock += each[i].stock.late_share;
        alone += each[i].alone.late_share;
        module += each[i].module.late_share;
        cured += each[i].module.late_share <= each[i].stock.late_share / 10 + 0.001;
    }
    print_message("# late: stock %.2f%%, alone %.2f%%, module %.2f%%; %.0f of %d cured\n",
                  100 * stock / SEEDS, 100 * alone / SEEDS, 100 * module / SEEDS, cured, SEEDS);
    assert_between(alone, 0, stock / 2.5);
    assert_between(module, 0, stock / 10);
    assert_between(cured, 0.9 * SEEDS, SEEDS);
}

TEST(the_benchmarks_loads_are_cured)
{
    struct contest each[] = {
        {.scenario = WITH("tps=600")},
        {.scenario = WITH("tps=1100", "seconds=190")},
        {.scenario = WITH("tps=400", "batch_at=20", "batch_pages=20000")},
        {.scenario =
             WITH("shared_buffers_mb=2048", "checkpoint_seconds=300", "explicit_checkpoint_at=40")},
        {.scenario = WITH("max_wal_mb=200", "checkpoint_seconds=300")},
        {.scenario = WITH("checkpoint_seconds=120", "expiry_seconds=30", "seconds=250")},
        {.scenario = WITH("disk=cloud", "tps=1100")},
    };
    assert_cured(each, LENGTH(each));
}

#define PARALLEL "disk=cloud iops=8000 bytes_per_second=400000000 latency_usec=8000"

TEST(it_is_enough_to_see_the_requests_that_the_driver_has)
{
    struct contest each[] = {
        {.scenario = ORDINARY("shared_buffers_mb=32", "driver_depth=32")},
        {.scenario = ORDINARY("shared_buffers_mb=32", "driver_depth=4")},
        {.scenario = ORDINARY("shared_buffers_mb=32", "driver_depth=4", "disk=cloud", "tps=1100")},
    };
    assert_cured(each, LENGTH(each));
}

TEST(ordinary_servers_are_cured_from_the_first_second)
{
    struct contest each[] = {
        {.scenario = ORDINARY("shared_buffers_mb=32")},
        {.scenario = ORDINARY("shared_buffers_mb=32", "disk=cloud", "tps=1100")},
        {.scenario = ORDINARY("shared_buffers_mb=32", "disk=volatile")},
        {.scenario = ORDINARY("disk=ssd", "request_usec=10", "tps=1500")},
        {.scenario = ORDINARY("disk=cloud iops=15000 bytes_per_second=500000000 latency_usec=200",
                              "request_usec=10", "tps=5000")},
    };
    assert_cured(each, LENGTH(each));
}

/* Each dirties more than its array can write unless the pages lie densely. */
TEST(near_an_arrays_limit_cleaning_ahead_takes_the_flushers_stalls_away)
{
    struct contest each[] = {
        {.scenario = ORDINARY("shared_buffers_mb=150", "tps=1100", "seed=2")},
        {.scenario =
             ORDINARY("shared_buffers_mb=200", "tps=1800", "disk=raid cache_bytes=67108864")},
    };

    for (size_t i = 0; i < LENGTH(each); i++) {
        double stock = sim_run(&each[i].scenario).late_share;
        assert_between(stock, 0.15, 1);
        assert_between(run_with_module(each[i].scenario).late_share, 0, stock / 10);
    }
}

TEST(beside_another_processs_readers_it_is_no_worse_than_stock_and_still_drains)
{
    struct contest each[] = {
        {.scenario =
             ORDINARY(PARALLEL, "request_usec=10", "tps=500", "neighbour_reads=36", "wbt=0")},
        {.scenario = ORDINARY("disk=cloud", "tps=500", "neighbour_reads=16", "wbt=0")},
    };

    hold(each, LENGTH(each));
    for (size_t i = 0; i < LENGTH(each); i++) {
        assert_between(each[i].module.p99_ms, 0, each[i].stock.p99_ms);
        assert_between(each[i].module.deferred_share, 0.95, 1);
    }
}

/* Every server is in trouble there. The checkpoint never ends, and each writer adds to the wait. */
TEST(where_wbt_lets_one_write_through_at_a_time_the_drain_keeps_out)
{
    struct contest contest = {
        .scenario = ORDINARY(PARALLEL, "request_usec=10", "tps=500", "neighbour_reads=36")};

    hold(&contest, 1);
    assert_between(contest.alone.p99_ms, 0, 1.05 * contest.stock.p99_ms);
    assert_between(contest.module.p99_ms, 0, 1.3 * contest.stock.p99_ms);
}

TEST(a_short_checkpoint_is_not_written_faster_than_it_can_be_drained)
{
    hold(&(struct contest){.scenario = scenario_from_seed(256)}, 1);
}

TEST(a_file_is_small_by_the_time_that_it_expires)
{
    struct scenario scenario =
        ORDINARY("shared_buffers_mb=32", "tps=1100", "staggered=1", "seed=3");

    scenario.stored = (struct knowledge){.model = model_remembered(0.0015, 5e-9),
                                         .has_cache = true,
                                         .cache_bytes = 16 << 20,
                                         .small_request_bytes = PAGE_BYTES};
    assert_between(run_with_module(scenario).late_share, 0, 0.01);
}

static struct scenario large(const char *disk, const char *tps, const char *expiry)
{
    return WITH(disk, tps, expiry, "data_mb=1048576", "shared_buffers_mb=1024", "max_wal_mb=100000",
                "checkpoint_seconds=900", "first_checkpoint_at=120", "seconds=1040");
}

TEST(a_terabyte_behind_a_large_cache_with_15_minute_checkpoints_is_cured)
{
    struct contest each[] = {
        {.scenario = large("disk=raid seek_usec=500 cache_bytes=268435456", "tps=1200",
                           "expiry_seconds=0")},
        {.scenario = large("disk=raid seek_usec=500 cache_bytes=2147483648", "tps=1400",
                           "expiry_seconds=0")},
        {.scenario = large("disk=raid seek_usec=300 cache_bytes=8589934592", "tps=2400",
                           "expiry_seconds=0")},
        {.scenario = large("disk=cloud iops=4000", "tps=1200", "expiry_seconds=30")},
    };
    assert_cured(each, LENGTH(each));
}

TEST(on_nvme_it_stands_aside_and_adds_no_delay_until_commits_are_seen_to_wait)
{
    struct contest each[] = {
        {.scenario = WITH(NVME, "request_usec=2", "tps=4000", "max_wal_mb=100000")},
        {.scenario = WITH(NVME, "request_usec=2", "tps=20000", "max_wal_mb=100000")},
    };

    hold(each, LENGTH(each));
    assert_true(each[0].module.stands_aside);
    assert_between(each[0].module.longest_checkpoint_seconds, 0,
                   each[0].stock.longest_checkpoint_seconds * 1.02);

    /* Here an fsync fills the queue with large requests. */
    assert_between(each[1].stock.late_share, 0.005, 1);
    assert_false(each[1].module.stands_aside);
}

/* WAL takes a varying part of a small cache when that first fills, so one run may be far out. */
TEST(a_small_arrays_rate_is_always_learned_and_its_cache_mostly)
{
    struct scenario scenario = WITH("tps=1100");
    unsigned near = 0;

    for (scenario.seed = 1; scenario.seed <= 21; scenario.seed++) {
        struct knowledge known = run_with_module(scenario).known;
        assert_between(knowledge_capacity(&known).iops, 0.8 * 950, 1.2 * 950);
        near += known.cache_bytes >= 8 << 20 && known.cache_bytes <= 24 << 20;
    }
    assert_between(near, 11, 21);
}

TEST(a_large_cache_and_a_volumes_rate_are_learned)
{
    struct outcome large = sim_run(
        (struct scenario[]){WITH("disk=raid cache_bytes=268435456", "tps=2000", "data_mb=100000")});
    struct outcome volume = run_with_module(WITH("disk=cloud iops=1500", "tps=1200"));

    assert_between(large.known.cache_bytes, 128 << 20, 384 << 20);
    assert_between(knowledge_capacity(&volume.known).iops, 0.8 * 1500, 1.2 * 1500);
    assert_false(volume.known.has_cache);
}

static double iops_after(struct scenario scenario, struct knowledge stored)
{
    scenario.stored = stored;
    struct outcome outcome = run_with_module(scenario);
    return knowledge_capacity(&outcome.known).iops;
}

TEST(a_halving_is_mostly_followed_within_30_seconds)
{
    struct scenario scenario = WITH("tps=1000", "disk_changes_at=40", "seconds=70",
                                    "disk_later=raid seek_usec=3000 bytes_per_second=100000000");
    unsigned followed = 0;

    /* The load is then twice the capacity, and an estimate made in such stalls wanders. */
    for (scenario.seed = 1; scenario.seed <= 40; scenario.seed++)
        followed += fabs(iops_after(scenario, (struct knowledge){0}) / 475 - 1) < 0.25;
    assert_between(followed, 21, 40);
}

TEST(after_a_tenfold_drop_under_one_percent_are_late_from_the_next_interval)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct scenario scenario = WITH("disk=cloud", "disk_later=cloud iops=300",
                                        "disk_changes_at=20", "warmup_seconds=50", "seconds=170");
        scenario.seed = seed;
        scenario.tps = 80 + seed % 3 * 20;
        assert_between(run_with_module(scenario).late_share, 0, 0.01);
    }
}

TEST(after_the_cache_is_lost_under_one_percent_are_late_from_the_next_interval)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct scenario scenario = WITH("disk_later=raid cache_bytes=4096", "disk_changes_at=20",
                                        "warmup_seconds=50", "seconds=170");
        scenario.seed = seed;
        scenario.tps = 150 + seed % 2 * 50;
        assert_between(run_with_module(scenario).late_share, 0, 0.01);
    }
}

TEST(what_was_stored_spares_the_first_stall_and_is_dropped_if_it_no_longer_fits)
{
    struct scenario scenario = WITH("tps=1100", "warmup_seconds=0", "seconds=30");
    struct outcome first = run_with_module(scenario);

    scenario.stored = first.known;
    assert_between(first.late_share, 0.002, 1);
    assert_between(run_with_module(scenario).late_share, 0, first.late_share / 10);

    scenario = WITH("disk=raid seek_usec=150 bytes_per_second=2000000000", "tps=4000",
                    "data_mb=100000", "seconds=120");
    double iops = iops_after(scenario, first.known);
    assert_true(iops == 0 || iops > 4000);
}

TEST(the_ceiling_holds_whatever_the_backlog)
{
    assert_between(run_with_module(WITH("max_rate=1000000", "tps=900")).drained_bytes_per_second,
                   700000, 1020000);
}

TEST(a_lower_latency_target_shortens_the_queue)
{
    double usual = run_with_module(WITH("disk=cloud", "tps=800")).p99_ms;
    assert_between(
        run_with_module(WITH("disk=cloud", "tps=800", "latency_target_usec=10000")).p99_ms, 0,
        usual * 0.8);
}

TEST(no_published_policy_overruns_a_checkpoint_that_would_be_on_time)
{
    for (enum policy policy = 0; policy < POLICIES; policy++) {
        struct scenario scenario = WITH("module=1", "tps=400", "data_mb=8000");
        scenario.policies = 1U << policy;
        struct outcome outcome = sim_run(&scenario);
        assert_true(outcome.checkpoints > 0);
        assert_between(outcome.latest_share, 0.25, 1);
    }
}

TEST(reads_that_a_volume_serves_in_parallel_do_not_stop_the_drain)
{
    struct contest contest = {.scenario =
                                  WITH("disk=cloud iops=8000 latency_usec=8000", "tps=60",
                                       "shared_buffers_mb=1", "neighbour_reads=36", "seconds=100")};

    hold(&contest, 1);
    assert_between(contest.module.drained_bytes_per_second, 0.8 * 60 * PAGE_BYTES, INFINITY);
    assert_between(contest.module.neighbour_reads, 0.99 * (double)contest.stock.neighbour_reads,
                   INFINITY);
}

TEST(clients_that_read_from_a_disk_that_seeks_are_cured_too)
{
    struct contest each[] = {
        {.scenario = WITH("read_percent=20", "seconds=130")},
        {.scenario = WITH("read_percent=33", "seconds=130")},
    };
    assert_cured(each, LENGTH(each));
}

TEST(flushes_go_back_to_postgresql_while_another_process_reads_the_drain_out_of_time)
{
    const struct scenario each[] = {
        WITH("tps=200", "neighbour_reads=36", "neighbour_at=20", "seconds=130"),
        WITH("tps=300", "neighbour_reads=36", "neighbour_at=20", "seconds=130",
             "shared_buffers_mb=2048"),
        WITH("disk=cloud", "neighbour_reads=16", "neighbour_at=20", "seconds=130"),
    };

    for (size_t i = 0; i < LENGTH(each); i++) {
        struct outcome stock = sim_run(&each[i]), module = run_with_module(each[i]);
        assert_between(module.late_share, 0, stock.late_share + 0.001);
        assert_between(module.latest_share, 0, 1);
        assert_between(module.deferrals_ended, 1, 10);
    }
}

TEST(flushes_stay_deferred_through_a_heavy_load_and_an_overload)
{
    struct outcome heavy = run_with_module(WITH("tps=1100", "seconds=190"));
    struct outcome overload = run_with_module(WITH("tps=900", "data_mb=20000", "seconds=130"));

    assert_between(heavy.deferred_share, 0.99, 1);

    /* After each of its stalls the clients catch up, and that is a short surge of WAL. */
    assert_between(overload.deferred_share, 0.97, 1);
}

TEST(flushes_go_back_to_postgres_for_a_surge_of_wal_and_no_longer)
{
    struct outcome outcome = run_with_module(WITH("tps=400", "batch_at=20", "batch_pages=20000"));

    assert_true(outcome.deferrals_ended > 0);
    assert_between(outcome.deferred_share, 0.9, 0.99);
}

#define LOAD(...)                                                                                  \
    ORDINARY("disk=cloud", "tps=200", "checkpoint_seconds=300", "first_checkpoint_at=1000",        \
             "seconds=60", "load_at=1", "load_mb=1200", __VA_ARGS__)

TEST(a_bulk_load_is_drained_in_its_gaps_or_after_it_and_is_hardly_slowed)
{
    const struct scenario loads[] = {LOAD("load_mb_per_second=70"), LOAD("load_mb_per_second=300")};

    for (size_t i = 0; i < LENGTH(loads); i++) {
        struct scenario only_wal = loads[i];
        only_wal.floor = 1;
        struct outcome floor = sim_run(&only_wal), stock = sim_run(&loads[i]),
                       paced = run_with_module(loads[i]);
        assert_true(stock.late_share > floor.late_share + 0.1);
        assert_between(paced.late_share, 0,
                       floor.late_share + (stock.late_share - floor.late_share) / 10);
        assert_between(paced.load_seconds, 1, stock.load_seconds * 1.15);
        assert_false(paced.known.has_cache);
    }
}

TEST(where_a_loads_wal_leaves_no_gaps_before_an_fsync_it_is_no_worse_than_stock)
{
    const struct scenario loads[] = {LOAD("max_wal_mb=1024"), LOAD("load_syncs=1")};

    for (size_t i = 0; i < LENGTH(loads); i++) {
        struct outcome stock = sim_run(&loads[i]), paced = run_with_module(loads[i]);
        assert_between(paced.late_share, 0, stock.late_share + 0.005);
        assert_between(paced.load_seconds, 1, stock.load_seconds * 1.05);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seeded_disks_and_loads_stay_within_bounds),
        cmocka_unit_test(the_benchmarks_loads_are_cured),
        cmocka_unit_test(a_bulk_load_is_drained_in_its_gaps_or_after_it_and_is_hardly_slowed),
        cmocka_unit_test(
            where_a_loads_wal_leaves_no_gaps_before_an_fsync_it_is_no_worse_than_stock),
        cmocka_unit_test(it_is_enough_to_see_the_requests_that_the_driver_has),
        cmocka_unit_test(ordinary_servers_are_cured_from_the_first_second),
        cmocka_unit_test(near_an_arrays_limit_cleaning_ahead_takes_the_flushers_stalls_away),
        cmocka_unit_test(
            beside_another_processs_readers_it_is_no_worse_than_stock_and_still_drains),
        cmocka_unit_test(where_wbt_lets_one_write_through_at_a_time_the_drain_keeps_out),
        cmocka_unit_test(a_short_checkpoint_is_not_written_faster_than_it_can_be_drained),
        cmocka_unit_test(a_file_is_small_by_the_time_that_it_expires),
        cmocka_unit_test(a_terabyte_behind_a_large_cache_with_15_minute_checkpoints_is_cured),
        cmocka_unit_test(on_nvme_it_stands_aside_and_adds_no_delay_until_commits_are_seen_to_wait),
        cmocka_unit_test(a_small_arrays_rate_is_always_learned_and_its_cache_mostly),
        cmocka_unit_test(a_large_cache_and_a_volumes_rate_are_learned),
        cmocka_unit_test(a_halving_is_mostly_followed_within_30_seconds),
        cmocka_unit_test(after_a_tenfold_drop_under_one_percent_are_late_from_the_next_interval),
        cmocka_unit_test(after_the_cache_is_lost_under_one_percent_are_late_from_the_next_interval),
        cmocka_unit_test(
            what_was_stored_spares_the_first_stall_and_is_dropped_if_it_no_longer_fits),
        cmocka_unit_test(the_ceiling_holds_whatever_the_backlog),
        cmocka_unit_test(a_lower_latency_target_shortens_the_queue),
        cmocka_unit_test(no_published_policy_overruns_a_checkpoint_that_would_be_on_time),
        cmocka_unit_test(reads_that_a_volume_serves_in_parallel_do_not_stop_the_drain),
        cmocka_unit_test(clients_that_read_from_a_disk_that_seeks_are_cured_too),
        cmocka_unit_test(
            flushes_go_back_to_postgresql_while_another_process_reads_the_drain_out_of_time),
        cmocka_unit_test(flushes_stay_deferred_through_a_heavy_load_and_an_overload),
        cmocka_unit_test(flushes_go_back_to_postgres_for_a_surge_of_wal_and_no_longer),
    };

    if (is_quick())
        cmocka_set_skip_filter("a_terabyte_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
