#include "core/control/controller.h"
#include "unit.h"

#define MSEC USEC_PER_MSEC

static const struct knowledge array = {.model = {.seek_seconds = 0.0015, .byte_seconds = 5e-9},
                                       .has_cache = true,
                                       .small_gap_bytes = FAR_BYTES,
                                       .small_request_bytes = PAGE_BYTES};

/* Returns the cost that the drain was allowed, and takes it that it wrote that. */
static double run_for(struct controller *controller, uint64_t usec, struct sample sample,
                      struct decision *last)
{
    double cost = 0;

    sample.interval_usec = 10 * MSEC;
    sample.deadline_usec = NO_DEADLINE;
    sample.expiry_usec = 30 * USEC_PER_SEC;
    for (uint64_t done = 0; done < usec; done += sample.interval_usec) {
        *last = controller_step(controller, &sample);
        uint64_t pages = (uint64_t)ceil(last->drain_cost);
        controller_charge(controller, work_scattered(pages, pages * PAGE_BYTES));
        cost += (double)pages;
    }
    return cost;
}

TEST(a_frozen_disk_is_not_taken_for_an_idle_one)
{
    struct sample sample = {.in_flight = 1, .backlog = work_scattered(5000, 1 << 25)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    run_for(&controller, 1500 * MSEC, sample, &decision);
    assert_int_equal(decision.limit, LIMIT_FROZEN);
    assert_true(decision.drain_cost == 0);
    assert_true(controller_is_full(&controller));
}

TEST(slow_wal_flushes_stop_the_drain_until_they_recover)
{
    struct sample sample = {.in_flight = 2,
                            .writes = {5, 40960, 5 * MSEC},
                            .wal_flushes = {1, 0, 80 * MSEC},
                            .backlog = work_scattered(5000, 1 << 25)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    assert_true(run_for(&controller, 500 * MSEC, sample, &decision) == 0);
    assert_true(controller_is_full(&controller));

    sample.wal_flushes.latency_usec = MSEC;
    assert_true(run_for(&controller, 1000 * MSEC, sample, &decision) > 0);
    assert_false(controller_is_full(&controller));
}

TEST(the_pace_is_the_models_less_what_others_use)
{
    struct sample sample = {.backlog = work_scattered(5000, 5000 * PAGE_BYTES)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    controller_restore(&controller, &array);
    assert_between(run_for(&controller, 2000 * MSEC, sample, &decision) / 2, 0.8 * 650, 650);
    assert_int_equal(decision.limit, LIMIT_PACE);

    sample.is_located = true;
    sample.traffic = work_scattered(7, 7 * PAGE_BYTES);
    run_for(&controller, 1000 * MSEC, sample, &decision);
    assert_true(run_for(&controller, 1000 * MSEC, sample, &decision) == 0);
}

TEST(the_forecast_grows_with_the_backlog_and_is_less_for_a_dense_one)
{
    const struct work backlogs[] = {work_scattered(10, 10 * PAGE_BYTES),
                                    {5000, 5000 * PAGE_BYTES, 5000, 5000 * UINT64_C(40000), 0},
                                    work_scattered(5000, 5000 * PAGE_BYTES)};
    double forecasts[LENGTH(backlogs)];

    for (size_t i = 0; i < LENGTH(backlogs); i++) {
        struct controller controller;
        controller_init(&controller);
        controller.backlog = backlogs[i];
        controller_restore(&controller, &array);
        forecasts[i] = controller_sync_forecast(&controller);
    }
    assert_true(forecasts[0] == 0);
    assert_between(forecasts[1], 1, 1.6);
    assert_between(forecasts[2], 7.7, 9);
}

TEST(with_wal_elsewhere_slow_reads_hold_the_drain_back)
{
    double costs[2];

    for (size_t is_slow = 0; is_slow < 2; is_slow++) {
        struct sample sample = {.in_flight = 2,
                                .reads = {5, 40960, 5 * (is_slow ? 100 * MSEC : MSEC)},
                                .backlog = work_scattered(5000, 5000 * PAGE_BYTES)};
        struct controller controller;
        struct decision decision;
        controller_init(&controller);
        controller_restore(&controller, &array);
        costs[is_slow] = run_for(&controller, 2000 * MSEC, sample, &decision);
        assert_int_equal(controller_is_full(&controller), is_slow);
    }
    assert_true(costs[1] < costs[0] / 2);
}

TEST(a_quota_is_the_capacity_less_what_the_cgroup_itself_writes)
{
    const struct capacity limits[] = {{.iops = 400}, {.bytes_per_second = 400 * PAGE_BYTES}};

    for (size_t i = 0; i < LENGTH(limits); i++) {
        struct sample sample = {.backlog = work_scattered(5000, 5000 * PAGE_BYTES)};
        struct controller controller;
        struct decision decision;
        controller_init(&controller);
        controller_restore(&controller, &array);
        controller.quota.limit = limits[i];
        assert_between(run_for(&controller, 2000 * MSEC, sample, &decision) / 2, 340, 370);
        assert_int_equal(decision.limit, LIMIT_IO_MAX);
        assert_between(controller_sync_forecast(&controller), 5000.0 / 360, 4 * 5000.0 / 360 + 1);

        sample.limited = work_scattered(4, 4 * PAGE_BYTES);
        run_for(&controller, 500 * MSEC, sample, &decision);
        assert_true(run_for(&controller, 1000 * MSEC, sample, &decision) == 0);
    }
}

TEST(a_quota_above_the_devices_speed_changes_no_pace)
{
    struct sample sample = {.backlog = work_scattered(5000, 5000 * PAGE_BYTES)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    controller_restore(&controller, &array);
    controller.quota.limit.iops = 10000;
    assert_between(run_for(&controller, 2000 * MSEC, sample, &decision) / 2, 0.8 * 650, 650);
    assert_true(controller_capacity(&controller).iops < 1000);
}

/* Returns what the drain may write in the two seconds after 100 MB a second set in. */
static double drained_beside_stream(bool is_read, uint64_t calm_usec)
{
    const struct tally stream = {8, 1 << 20, 8 * MSEC};
    struct sample sample = {.traffic = {.bytes = stream.bytes, .streamed_bytes = stream.bytes},
                            .backlog = work_scattered(5000, 5000 * PAGE_BYTES)};
    struct controller controller;
    struct decision decision;

    *(is_read ? &sample.reads : &sample.writes) = stream;
    controller_init(&controller);
    controller_restore(&controller, &array);
    run_for(&controller, calm_usec, (struct sample){0}, &decision);
    run_for(&controller, 200 * MSEC, sample, &decision);
    assert_int_equal(controller_sweeps_freely(&controller), is_read || calm_usec == 0);
    return run_for(&controller, 2000 * MSEC, sample, &decision);
}

TEST(the_drain_stands_back_for_a_surge_of_wal_and_not_for_a_scan)
{
    assert_true(drained_beside_stream(false, 20000 * MSEC) == 0);
    assert_between(drained_beside_stream(true, 20000 * MSEC) / 2, 0.8 * 650, 650);
}

TEST(the_wal_that_it_finds_at_its_start_is_no_surge)
{
    assert_between(drained_beside_stream(false, 0) / 2, 0.8 * 650, 650);
}

TEST(it_converges_on_what_expires_if_that_is_more_than_the_device_takes_at_once)
{
    struct sample sample = {.backlog = work_scattered(100, 100 * PAGE_BYTES),
                            .expiring = work_scattered(10, 10 * PAGE_BYTES)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    controller_restore(&controller, &array);
    double cruising = run_for(&controller, 1000 * MSEC, sample, &decision);
    assert_int_equal(controller.mode, MODE_CRUISING);
    assert_int_equal(
        controller_expiring_age_usec(&controller, controller_sync_forecast(&controller)),
        27 * USEC_PER_SEC);

    sample.expiring = sample.backlog;
    assert_between(run_for(&controller, 1000 * MSEC, sample, &decision), 3 * cruising, 650);
    assert_int_equal(controller.mode, MODE_CONVERGING);

    /* A large backlog needs a longer run-up, but a new file must get its turn too. */
    sample.backlog = work_scattered(15000, 15000 * PAGE_BYTES);
    run_for(&controller, 100 * MSEC, sample, &decision);
    assert_int_equal(
        controller_expiring_age_usec(&controller, controller_sync_forecast(&controller)),
        15 * USEC_PER_SEC);
}

TEST(a_small_backlog_is_written_in_the_end_where_the_flusher_is_off)
{
    struct sample sample = {.interval_usec = 100 * MSEC,
                            .deadline_usec = NO_DEADLINE,
                            .expiry_usec = NO_DEADLINE,
                            .backlog = work_scattered(4, 4 * PAGE_BYTES)};
    struct controller controller;
    uint64_t pages = 0;

    controller_init(&controller);
    for (int step = 0; step < 300; step++) {
        uint64_t now = (uint64_t)ceil(controller_step(&controller, &sample).drain_cost);
        controller_charge(&controller, work_scattered(now, now * PAGE_BYTES));
        pages += now;
    }
    assert_between(pages, 4, 12);
}

TEST(a_long_latency_is_no_queue)
{
    struct sample sample = {.in_flight = 37,
                            .reads = {45, 45 * PAGE_BYTES, 8 * MSEC * 45},
                            .writes = {10, 10 * PAGE_BYTES, 8 * MSEC * 10},
                            .wal_flushes = {1, 0, 8 * MSEC},
                            .backlog = work_scattered(500, 500 * PAGE_BYTES)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    run_for(&controller, 5000 * MSEC, sample, &decision);
    assert_between(run_for(&controller, 1000 * MSEC, sample, &decision), 400, 600);
    assert_false(controller_knows_capacity(&controller));
}

TEST(a_busy_volume_with_a_very_long_latency_is_not_taken_for_a_saturated_one)
{
    struct sample sample = {.in_flight = 15,
                            .writes = {10, 10 * PAGE_BYTES, 15 * MSEC * 10},
                            .traffic = work_scattered(10, 10 * PAGE_BYTES),
                            .wal_flushes = {1, 0, 15 * MSEC}};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    run_for(&controller, 5000 * MSEC, sample, &decision);
    assert_false(controller_knows_capacity(&controller));
    assert_false(controller_is_full(&controller));
}

TEST(a_few_hot_pages_are_not_rewritten_all_the_time_on_a_slow_disk)
{
    const struct knowledge slow = {.model = {.seek_seconds = 0.01, .byte_seconds = 5e-9},
                                   .small_gap_bytes = FAR_BYTES,
                                   .small_request_bytes = PAGE_BYTES};
    struct sample sample = {.backlog = work_scattered(14, 14 * PAGE_BYTES)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    controller_restore(&controller, &slow);
    assert_true(controller_allowance(&controller) < 14);
    assert_between(run_for(&controller, 10000 * MSEC, sample, &decision), 5, 20);
}

/* The drain sends whole chunks, so none of its writes is ever seen alone. */
static double learned_iops_of_an_idle_serial_disk(uint64_t iops, uint64_t chunk_pages)
{
    struct sample sample = {.deadline_usec = NO_DEADLINE,
                            .expiry_usec = 30 * USEC_PER_SEC,
                            .interval_usec = 100 * MSEC};
    uint64_t done_usec[4096], sent_usec[4096], sent = 0, done = 0, now = 0, waited_usec = 0;
    struct controller controller;

    controller_init(&controller);
    while (now < 5 * USEC_PER_SEC) {
        for (sample.writes = (struct tally){0}; done < sent && done_usec[done] <= now; done++)
            sample.writes = tally_add(
                sample.writes, (struct tally){1, PAGE_BYTES, done_usec[done] - sent_usec[done]});
        waited_usec += sample.writes.latency_usec;
        sample.traffic = work_scattered(sample.writes.count, sample.writes.bytes);
        sample.in_flight = (uint32_t)(sent - done);
        sample.backlog = work_scattered(15 * iops - sent, (15 * iops - sent) * PAGE_BYTES);

        struct decision decision = controller_step(&controller, &sample);
        uint64_t pages = (uint64_t)ceil(decision.drain_cost / (double)chunk_pages) * chunk_pages;
        controller_charge(&controller, work_scattered(pages, pages * PAGE_BYTES));
        for (; pages > 0; pages--, sent++) {
            assert_true(sent < 4096);
            sent_usec[sent] = now;
            done_usec[sent] = (sent > done ? done_usec[sent - 1] : now) + USEC_PER_SEC / iops;
        }
        sample.interval_usec = decision.next_step_usec;
        now += sample.interval_usec;
    }
    uint64_t most_usec = DEFAULT_LATENCY_TARGET_USEC + chunk_pages * USEC_PER_SEC / iops;
    assert_between(waited_usec, 1, done * most_usec);
    return controller_capacity(&controller).iops;
}

TEST(the_drain_alone_measures_an_idle_serial_disk)
{
    for (uint64_t iops = 100; iops <= 700; iops += 50)
        for (uint64_t pages = 1; pages <= 8; pages *= 2)
            assert_between(learned_iops_of_an_idle_serial_disk(iops, pages), 0.8 * (double)iops,
                           1.2 * (double)iops);
}

TEST(a_disk_that_completes_discards_is_not_frozen_until_it_stops)
{
    struct sample sample = {
        .in_flight = 1, .discards = 1, .backlog = work_scattered(5000, 1 << 25)};
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    assert_true(run_for(&controller, 5000 * MSEC, sample, &decision) > 0);
    assert_int_not_equal(decision.limit, LIMIT_FROZEN);
    assert_false(controller_is_full(&controller));

    sample.discards = 0;
    run_for(&controller, 1000 * MSEC, sample, &decision);
    assert_int_equal(decision.limit, LIMIT_FROZEN);
}

/* One request stays in flight, while the probes look every 450 ms and see no read or write. */
static enum limit limit_after_unseen_request(struct controller *controller, uint64_t usec)
{
    struct decision decision = {0};

    for (uint64_t done = 0; done < usec; done += 10 * MSEC)
        run_for(controller, 10 * MSEC,
                (struct sample){.in_flight = 1, .vacant_usec = 1 + done % (450 * MSEC)}, &decision);
    return decision.limit;
}

TEST(one_long_discard_is_no_freeze_unless_a_write_hangs_too_or_it_never_ends)
{
    struct controller controller;
    struct decision decision;

    controller_init(&controller);
    assert_int_equal(limit_after_unseen_request(&controller, 20000 * MSEC), LIMIT_NONE);
    assert_false(controller_is_full(&controller));
    run_for(&controller, 1000 * MSEC, (struct sample){.in_flight = 2}, &decision);
    assert_int_equal(decision.limit, LIMIT_FROZEN);

    controller_init(&controller);
    assert_int_equal(limit_after_unseen_request(&controller, 32000 * MSEC), LIMIT_FROZEN);
}

TEST(a_look_from_before_a_request_was_sent_does_not_excuse_it)
{
    struct controller controller;

    controller_init(&controller);
    limit_after_unseen_request(&controller, 400 * MSEC);
    assert_int_equal(controller.congestion.stalled_usec, 400 * MSEC);
}

static double growth_after_a_blind_cut(bool is_pressed)
{
    struct pace pace = {.share = 1, .was_binding = true, .is_pressed = is_pressed};

    pace_adjust(&pace, &(struct congestion){0}, false, 1, 2);
    return pace.share;
}

TEST(a_pace_that_was_cut_on_a_guess_recovers_only_for_a_backlog_that_would_expire)
{
    assert_between(growth_after_a_blind_cut(false), 1, 1.05);
    assert_between(growth_after_a_blind_cut(true), 1.9, 2.1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frozen_disk_is_not_taken_for_an_idle_one),
        cmocka_unit_test(slow_wal_flushes_stop_the_drain_until_they_recover),
        cmocka_unit_test(the_pace_is_the_models_less_what_others_use),
        cmocka_unit_test(the_forecast_grows_with_the_backlog_and_is_less_for_a_dense_one),
        cmocka_unit_test(with_wal_elsewhere_slow_reads_hold_the_drain_back),
        cmocka_unit_test(a_quota_is_the_capacity_less_what_the_cgroup_itself_writes),
        cmocka_unit_test(a_quota_above_the_devices_speed_changes_no_pace),
        cmocka_unit_test(the_drain_stands_back_for_a_surge_of_wal_and_not_for_a_scan),
        cmocka_unit_test(the_wal_that_it_finds_at_its_start_is_no_surge),
        cmocka_unit_test(
            it_converges_on_what_expires_if_that_is_more_than_the_device_takes_at_once),
        cmocka_unit_test(a_small_backlog_is_written_in_the_end_where_the_flusher_is_off),
        cmocka_unit_test(a_long_latency_is_no_queue),
        cmocka_unit_test(a_busy_volume_with_a_very_long_latency_is_not_taken_for_a_saturated_one),
        cmocka_unit_test(a_few_hot_pages_are_not_rewritten_all_the_time_on_a_slow_disk),
        cmocka_unit_test(the_drain_alone_measures_an_idle_serial_disk),
        cmocka_unit_test(a_disk_that_completes_discards_is_not_frozen_until_it_stops),
        cmocka_unit_test(one_long_discard_is_no_freeze_unless_a_write_hangs_too_or_it_never_ends),
        cmocka_unit_test(a_look_from_before_a_request_was_sent_does_not_excuse_it),
        cmocka_unit_test(
            a_pace_that_was_cut_on_a_guess_recovers_only_for_a_backlog_that_would_expire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
