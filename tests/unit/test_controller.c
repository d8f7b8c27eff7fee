#include "rig.h"
#include "unit.h"

#define MSEC USEC_PER_MSEC

static void assert_cures_stalls(struct scenario scenario)
{
    struct outcome with = rig_run(&scenario);
    scenario.without_ckptd = true;
    struct outcome stock = rig_run(&scenario);

    assert_between(stock.late_share, 0.05, 1);
    assert_between(with.late_share, 0, stock.late_share / 10);
}

TEST(a_steady_load_does_not_stall_behind_a_raid_cache)
{
    assert_cures_stalls((struct scenario){.disk = "raid",
                                          .seconds = 70,
                                          .commits_per_second = 600,
                                          .pages_per_second = 200,
                                          .bgwriter_pages = 100});
}

TEST(a_steady_load_does_not_stall_on_a_cloud_volume)
{
    assert_cures_stalls((struct scenario){
        .disk = "cloud", .seconds = 70, .commits_per_second = 600, .pages_per_second = 1000});
}

TEST(a_large_backlog_is_drained_without_stalling_commits)
{
    assert_cures_stalls((struct scenario){.disk = "raid",
                                          .seconds = 40,
                                          .commits_per_second = 400,
                                          .pages_per_second = 100,
                                          .initial_dirty_pages = 20000});
}

TEST(the_drain_finds_the_capacity_of_disks_a_factor_of_three_apart)
{
    struct scenario scenario = {
        .disk = "cloud iops=400", .seconds = 10, .initial_dirty_pages = 30000};
    struct outcome slow = rig_run(&scenario);
    scenario.disk = "cloud iops=1200";
    struct outcome fast = rig_run(&scenario);

    assert_between(slow.controller.estimator.capacity.iops, 360, 440);
    assert_between(fast.controller.estimator.capacity.iops, 1080, 1320);
    assert_between(fast.drained_bytes_per_second / slow.drained_bytes_per_second, 2, 4);
}

TEST(the_estimate_follows_a_disk_that_slows_down)
{
    struct outcome outcome = rig_run(&(struct scenario){.disk = "cloud iops=1200",
                                                        .disk_later = "cloud iops=400",
                                                        .seconds = 20,
                                                        .initial_dirty_pages = 30000});
    assert_between(outcome.controller.estimator.capacity.iops, 360, 480);
}

TEST(a_disk_with_room_to_spare_has_no_capacity_and_delays_nobody)
{
    struct outcome outcome = rig_run(
        &(struct scenario){.disk = "cloud iops=200000 bytes_per_second=3000000000 latency_usec=50",
                           .seconds = 10,
                           .commits_per_second = 1000,
                           .pages_per_second = 5000});

    assert_true(capacity_cost_rate(outcome.controller.estimator.capacity) == 0);
    assert_between(outcome.controller.estimator.at_least.iops, 5000, 200000);
    for (int i = 0; i < 1000; i++) {
        assert_true(controller_lease_write(&outcome.controller).bytes > 0);
        assert_true(controller_lease_sync(&outcome.controller, (struct work){2, 16384}).bytes > 0);
    }
}

TEST(the_ceiling_holds_whatever_the_backlog)
{
    struct outcome outcome = rig_run(&(struct scenario){.disk = "cloud",
                                                        .seconds = 10,
                                                        .initial_dirty_pages = 30000,
                                                        .max_bytes_per_second = 1000000});
    assert_between(outcome.drained_bytes_per_second, 800000, 1020000);
}

static struct decision step_for(struct controller *controller, uint64_t usec, struct sample sample)
{
    struct decision decision = {0};

    sample.interval_usec = 10 * MSEC;
    sample.deadline_usec = sample.deadline_usec ? sample.deadline_usec : NO_DEADLINE;
    for (uint64_t done = 0; done < usec; done += sample.interval_usec)
        decision = controller_step(controller, &sample);
    return decision;
}

TEST(a_frozen_disk_is_not_taken_for_an_idle_one)
{
    struct controller controller;
    controller_init(&controller);
    struct decision decision = step_for(
        &controller, 1500 * MSEC, (struct sample){.in_flight = 1, .backlog = {5000, 1 << 25}});

    assert_int_equal(decision.limit, LIMIT_FROZEN);
    assert_true(decision.drain_cost == 0);
    assert_int_equal(controller_lease_write(&controller).bytes, 0);
}

TEST(slow_wal_flushes_hold_the_checkpointer_until_they_recover)
{
    struct sample sample = {
        .in_flight = 2, .writes = {5, 40960, 5 * MSEC}, .wal_flushes = {1, 0, 80 * MSEC}};
    struct controller controller;

    controller_init(&controller);
    step_for(&controller, 500 * MSEC, sample);
    assert_int_equal(controller_lease_write(&controller).bytes, 0);

    sample.wal_flushes.latency_usec = MSEC;
    step_for(&controller, 500 * MSEC, sample);
    assert_true(controller_lease_write(&controller).bytes > 0);
}

TEST(an_fsync_waits_until_the_rest_of_its_file_is_small)
{
    struct controller controller;
    controller_init(&controller);

    assert_int_equal(controller_lease_sync(&controller, (struct work){1000, 8192000}).bytes, 0);
    assert_int_equal(controller_lease_sync(&controller, (struct work){1, 1 << 30}).bytes, 0);
    assert_true(controller_lease_sync(&controller, (struct work){10, 81920}).bytes > 0);
}

TEST(a_near_deadline_outranks_the_pace)
{
    struct sample sample = {.backlog = {1000, 8192000}};
    struct controller relaxed, pressed;

    controller_init(&relaxed);
    controller_init(&pressed);
    relaxed.estimator.capacity.iops = pressed.estimator.capacity.iops = 1000;
    double calm = step_for(&relaxed, 50 * MSEC, sample).drain_cost;
    sample.deadline_usec = 2 * USEC_PER_SEC;
    assert_between(step_for(&pressed, 50 * MSEC, sample).drain_cost / calm, 5, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_load_does_not_stall_behind_a_raid_cache),
        cmocka_unit_test(a_steady_load_does_not_stall_on_a_cloud_volume),
        cmocka_unit_test(a_large_backlog_is_drained_without_stalling_commits),
        cmocka_unit_test(the_drain_finds_the_capacity_of_disks_a_factor_of_three_apart),
        cmocka_unit_test(the_estimate_follows_a_disk_that_slows_down),
        cmocka_unit_test(a_disk_with_room_to_spare_has_no_capacity_and_delays_nobody),
        cmocka_unit_test(the_ceiling_holds_whatever_the_backlog),
        cmocka_unit_test(a_frozen_disk_is_not_taken_for_an_idle_one),
        cmocka_unit_test(slow_wal_flushes_hold_the_checkpointer_until_they_recover),
        cmocka_unit_test(an_fsync_waits_until_the_rest_of_its_file_is_small),
        cmocka_unit_test(a_near_deadline_outranks_the_pace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
