#include "daemon/core/estimator.h"
#include "unit.h"

/* Traffic at a steady rate and depth, in samples of 10 ms. */
static void feed(struct estimator *estimator, unsigned msec, uint64_t iops, uint64_t request_bytes,
                 uint32_t depth)
{
    struct sample sample = {
        .interval_usec = 10000,
        .in_flight = depth,
        .writes = {iops / 100, iops / 100 * request_bytes, depth * UINT64_C(10000)}};
    for (unsigned done = 0; done < msec; done += 10)
        estimator_observe(estimator, &sample);
}

TEST(light_traffic_gives_only_a_lower_bound)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 5000, 500, 8192, 1);

    assert_true(capacity_cost_rate(estimator.capacity) == 0);
    assert_between(estimator.at_least.iops, 499, 501);
}

TEST(parallel_requests_that_do_not_wait_are_not_saturation)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 5000, 100000, 8192, 16);

    assert_true(capacity_cost_rate(estimator.capacity) == 0);
}

TEST(small_requests_give_iops_and_large_ones_bandwidth)
{
    struct estimator estimator;
    estimator_init(&estimator);

    feed(&estimator, 1000, 900, 8192, 32);
    assert_between(estimator.capacity.iops, 899, 901);
    assert_true(estimator.capacity.bytes_per_second == 0);

    feed(&estimator, 1000, 0, 0, 0);
    feed(&estimator, 1000, 200, 1000000, 32);
    assert_between(estimator.capacity.iops, 899, 901);
    assert_between(estimator.capacity.bytes_per_second, 199e6, 201e6);
}

TEST(a_cache_that_fills_is_not_taken_for_the_disk)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 100, 20000, 8192, 128);
    feed(&estimator, 400, 900, 8192, 128);

    assert_between(estimator.capacity.iops, 899, 901);
}

TEST(a_freeze_teaches_nothing)
{
    struct estimator estimator;
    estimator_init(&estimator);
    feed(&estimator, 1000, 900, 8192, 32);
    for (int i = 0; i < 300; i++)
        estimator_observe(&estimator, &(struct sample){.interval_usec = 100000, .in_flight = 32});

    assert_between(estimator.capacity.iops, 899, 901);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(light_traffic_gives_only_a_lower_bound),
        cmocka_unit_test(parallel_requests_that_do_not_wait_are_not_saturation),
        cmocka_unit_test(small_requests_give_iops_and_large_ones_bandwidth),
        cmocka_unit_test(a_cache_that_fills_is_not_taken_for_the_disk),
        cmocka_unit_test(a_freeze_teaches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
