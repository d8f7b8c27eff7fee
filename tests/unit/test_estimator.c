#include "core/estimate/estimator.h"
#include "unit.h"

/* Traffic at a steady rate and depth, in samples of 10 ms. */
static void feed(struct estimator *estimator, unsigned msec, uint64_t iops, uint64_t request_bytes,
                 uint32_t depth)
{
    struct sample sample = {
        .interval_usec = 10000,
        .in_flight = depth,
        .is_located = true,
        .traffic = work_scattered(iops / 100, iops / 100 * request_bytes),
        .writes = {iops / 100, iops / 100 * request_bytes, depth * UINT64_C(10000)}};
    for (unsigned done = 0; done < msec; done += 10)
        estimator_observe(estimator, &sample);
}

TEST(light_traffic_gives_only_a_lower_bound)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 5000, 500, 8192, 1);

    assert_true(!knowledge_is_measured(&estimator.known));
    assert_between(estimator.at_least.iops, 499, 501);
}

TEST(parallel_requests_that_do_not_wait_are_not_saturation)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 5000, 100000, 8192, 16);

    assert_true(!knowledge_is_measured(&estimator.known));
}

TEST(small_requests_give_iops_and_large_ones_bandwidth)
{
    struct estimator estimator;
    estimator_init(&estimator);

    feed(&estimator, 1000, 900, 8192, 32);
    assert_between(knowledge_capacity(&estimator.known).iops, 870, 930);
    assert_true(knowledge_capacity(&estimator.known).bytes_per_second == 0);

    feed(&estimator, 1000, 0, 0, 0);
    feed(&estimator, 1000, 200, 1000000, 32);
    assert_between(knowledge_capacity(&estimator.known).iops, 870, 930);
    assert_between(knowledge_capacity(&estimator.known).bytes_per_second, 190e6, 210e6);
}

TEST(a_slow_disk_that_is_saturated_from_the_first_is_measured)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 2000, 300, 8192, 8);

    assert_between(knowledge_capacity(&estimator.known).iops, 290, 310);
}

TEST(a_cache_that_fills_is_not_taken_for_the_disk)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 1000, 0, 0, 0);
    feed(&estimator, 100, 20000, 8192, 16);
    feed(&estimator, 400, 900, 8192, 128);

    assert_between(knowledge_capacity(&estimator.known).iops, 870, 930);
    assert_between(estimator.known.cache_bytes, 15e6, 16.5e6);
}

TEST(a_cache_that_takes_minutes_to_fill_is_learned)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 300000, 2000, 8192, 1);
    feed(&estimator, 1000, 1000, 8192, 128);

    assert_between(knowledge_capacity(&estimator.known).iops, 950, 1050);
    assert_between(estimator.known.cache_bytes, 2.2e9, 2.7e9);
}

TEST(a_disk_that_did_more_with_no_queue_has_a_cache_however_slow_its_lone_writes)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 10000, 2000, 8192, 1);
    feed(&estimator, 1000, 1400, 8192, 64);

    assert_true(estimator.known.has_cache);
}

TEST(a_freeze_teaches_nothing)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 1000, 900, 8192, 32);
    for (int i = 0; i < 300; i++)
        estimator_observe(&estimator, &(struct sample){.interval_usec = 100000, .in_flight = 32});

    assert_between(knowledge_capacity(&estimator.known).iops, 870, 930);
}

TEST(wal_behind_a_full_cache_measures_the_pages_that_filled_it)
{
    struct sample wal = {.interval_usec = 10000,
                         .in_flight = 1,
                         .is_located = true,
                         .writes = {1, 9 * PAGE_BYTES, 10000},
                         .traffic = {.bytes = 9 * PAGE_BYTES, .streamed_bytes = 9 * PAGE_BYTES}};
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 1000, 2000, 8192, 1);
    for (int i = 0; i < 50; i++)
        estimator_observe(&estimator, &wal);

    assert_between(knowledge_capacity(&estimator.known).iops, 870, 930);
    assert_true(knowledge_capacity(&estimator.known).bytes_per_second == 0);
}

TEST(writes_that_the_kernel_merges_do_not_make_a_volume_look_faster)
{
    struct sample merged = {.interval_usec = 10000,
                            .in_flight = 32,
                            .is_located = true,
                            .writes = {36, 36 * UINT64_C(4096), 36 * UINT64_C(35000)},
                            .served = 9,
                            .traffic = {9, 36 * UINT64_C(4096), 0, 0, 27 * UINT64_C(4096)}};
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 1000, 900, 8192, 32);
    for (int i = 0; i < 300; i++)
        estimator_observe(&estimator, &merged);

    assert_between(knowledge_capacity(&estimator.known).iops, 850, 950);
}

static bool is_measured_beside_reads_of(uint64_t read_usec)
{
    struct sample both = {.interval_usec = 10000,
                          .in_flight = 48,
                          .is_located = true,
                          .reads = {40, 40 * PAGE_BYTES, 40 * read_usec},
                          .writes = {2, 2 * PAGE_BYTES, 2 * UINT64_C(80000)},
                          .traffic = work_scattered(42, 42 * PAGE_BYTES)};
    struct estimator estimator;

    estimator_init(&estimator);
    feed(&estimator, 1000, 100, 8192, 1);
    for (int i = 0; i < 300; i++)
        estimator_observe(&estimator, &both);
    return knowledge_is_measured(&estimator.known);
}

TEST(writes_that_wait_while_many_reads_pass_say_nothing_of_the_device)
{
    assert_false(is_measured_beside_reads_of(8000));
    assert_true(is_measured_beside_reads_of(80000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(light_traffic_gives_only_a_lower_bound),
        cmocka_unit_test(parallel_requests_that_do_not_wait_are_not_saturation),
        cmocka_unit_test(small_requests_give_iops_and_large_ones_bandwidth),
        cmocka_unit_test(a_slow_disk_that_is_saturated_from_the_first_is_measured),
        cmocka_unit_test(a_cache_that_fills_is_not_taken_for_the_disk),
        cmocka_unit_test(wal_behind_a_full_cache_measures_the_pages_that_filled_it),
        cmocka_unit_test(writes_that_the_kernel_merges_do_not_make_a_volume_look_faster),
        cmocka_unit_test(a_cache_that_takes_minutes_to_fill_is_learned),
        cmocka_unit_test(
            a_disk_that_did_more_with_no_queue_has_a_cache_however_slow_its_lone_writes),
        cmocka_unit_test(a_freeze_teaches_nothing),
        cmocka_unit_test(writes_that_wait_while_many_reads_pass_say_nothing_of_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
