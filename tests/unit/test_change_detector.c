#include "core/estimate/change_detector.h"
#include "unit.h"

/* Returns how often it told of a change. */
static unsigned hold(struct change_detector *detector, unsigned seconds, double iops,
                     uint64_t cache_bytes)
{
    struct knowledge known = {.model = model_remembered(1 / iops, 1e-12),
                              .has_cache = cache_bytes > 0,
                              .cache_bytes = cache_bytes,
                              .small_gap_bytes = FAR_BYTES,
                              .small_request_bytes = PAGE_BYTES};
    unsigned count = 0;

    while (seconds-- > 0)
        count += change_detector_observe(detector, &known, USEC_PER_SEC);
    return count;
}

TEST(a_fall_in_steps_is_told_once_and_so_is_the_recovery_but_no_wavering)
{
    struct change_detector detector = {0};

    assert_int_equal(hold(&detector, 100, 3000, 0), 1);
    assert_int_equal(hold(&detector, 100, 2400, 0) + hold(&detector, 100, 3500, 0), 0);
    assert_int_equal(hold(&detector, 10, 1500, 0) + hold(&detector, 10, 600, 0) +
                         hold(&detector, 100, 300, 0),
                     1);
    assert_between(detector.told.iops, 290, 310);
    assert_int_equal(hold(&detector, 100, 3000, 0), 1);
}

TEST(the_loss_of_a_cache_is_told_once)
{
    struct change_detector detector = {0};

    assert_int_equal(hold(&detector, 100, 1000, 1 << 24) + hold(&detector, 100, 1000, 1 << 25), 1);
    assert_int_equal(hold(&detector, 100, 1000, 0), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fall_in_steps_is_told_once_and_so_is_the_recovery_but_no_wavering),
        cmocka_unit_test(the_loss_of_a_cache_is_told_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
