#include "core/policy/policy.h"
#include "protocol/schedule.h"
#include "unit.h"

#define MSEC USEC_PER_MSEC
#define SEC  USEC_PER_SEC

#define ONLY(policy) (1U << (policy))

struct fixture {
    struct pace_report report;
    struct policy_settings settings;
    struct policy_memory memory;
    struct controller controller;
    struct dirty_file file, *files[1];
    struct backlog backlog;
    double forecast;
    bool waits_its_turn;
    enum fast_pacing fast_pacing;
    bool has_uncached_device;
};

/* The checkpointer has synced one file of ten, and asks about the next. */
static void prepare(struct fixture *f)
{
    *f = (struct fixture){.report = {.question = PACE_ASK_SYNC,
                                     .phase = PACE_PHASE_SYNC,
                                     .is_spread = true,
                                     .file_inode = 7,
                                     .completion_target = 9000,
                                     .files_synced = 1,
                                     .files_expected = 10},
                          .settings = {1, SEC, 3 * SEC},
                          .file = {.id.inode = 7, .drainable = true},
                          .files = {&f->file},
                          .backlog = {.files = f->files, .file_count = 1}};
    controller_init(&f->controller);
    f->controller.pace.share = 1;
}

static void measure(struct fixture *f)
{
    controller_restore(&f->controller, &(struct knowledge){.model = {0.0005, 5e-9},
                                                           .small_request_bytes = PAGE_BYTES});
}

static struct advice ask(struct fixture *f, unsigned set)
{
    return policies_advise(
        &(struct situation){.report = f->report,
                            .now_usec = f->report.elapsed_usec,
                            .policies = set,
                            .settings = f->settings,
                            .controller = &f->controller,
                            .file_backlog = backlog_of_file(&f->backlog, report_file(&f->report)),
                            .sync_forecast_seconds = f->forecast,
                            .waits_its_turn = f->waits_its_turn,
                            .fast_pacing = f->fast_pacing,
                            .has_uncached_device = f->has_uncached_device,
                            .exposes_commits = controller_exposes_commits(&f->controller),
                            .is_mapped = true},
        &f->memory);
}

/* How long after an fsync that took so long the next may begin. */
static uint64_t pause_msec(struct fixture *f, unsigned set, uint64_t fsync_usec)
{
    f->report.fsync_usec = fsync_usec;
    f->report.since_fsync_usec = 0;
    for (struct advice advice; !(advice = ask(f, set)).lease.bytes;)
        f->report.since_fsync_usec += advice.lease.usec;
    return f->report.since_fsync_usec / MSEC;
}

TEST(fsync_ratio_sleeps_in_proportion_after_a_slow_fsync)
{
    struct fixture f;
    prepare(&f);

    assert_int_equal(pause_msec(&f, ONLY(POLICY_FSYNC_RATIO), SEC), 0);
    assert_int_equal(pause_msec(&f, ONLY(POLICY_FSYNC_RATIO), 1250 * MSEC), 1250);
    f.settings.fsync_ratio = 2;
    assert_int_equal(pause_msec(&f, ONLY(POLICY_FSYNC_RATIO), 2 * SEC), 4000);
    assert_int_equal(pause_msec(&f, ONLY(POLICY_FSYNC_RATIO), 8 * SEC), 10000);
}

TEST(fsync_pause_comes_between_fsyncs_and_the_longest_of_several_wins)
{
    unsigned both = ONLY(POLICY_FSYNC_PAUSE) | ONLY(POLICY_FSYNC_RATIO);
    struct fixture f;
    prepare(&f);

    assert_int_equal(pause_msec(&f, both, MSEC), 3000);
    assert_int_equal(pause_msec(&f, both, 5 * SEC), 5000);
    assert_false(ask(&f, both | ONLY(POLICY_ADAPTIVE)).lease.flags & PACE_LEASE_SMALL_FILES);
    f.report.files_synced = 0;
    assert_int_equal(pause_msec(&f, both, 0), 0);
}

TEST(fsync_spread_naps_only_while_ahead_of_schedule)
{
    struct fixture f;
    prepare(&f);

    f.report.budget_used = 9050;
    assert_int_equal(pause_msec(&f, ONLY(POLICY_FSYNC_SPREAD), MSEC), 100);
    f.report.budget_used = 9150;
    assert_int_equal(pause_msec(&f, ONLY(POLICY_FSYNC_SPREAD), MSEC), 0);
}

TEST(write_ramp_lags_at_first_and_then_not_at_all)
{
    const struct {
        uint16_t progress, used;
        bool waits;
        uint32_t nap_usec;
    } cases[] = {{0, 900, true, 200000},
                 {0, 1100, false, 200000},
                 {1500, 1800, true, 200000},
                 {1500, 1900, false, 200000},
                 {3000, 2000, false, 0}};
    struct fixture f;
    prepare(&f);

    f.report.question = PACE_ASK_WRITE;
    f.report.phase = PACE_PHASE_WRITE;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        f.report.progress = cases[i].progress;
        f.report.budget_used = cases[i].used;
        struct pace_lease lease = ask(&f, ONLY(POLICY_WRITE_RAMP)).lease;
        assert_int_equal(lease.bytes == 0, cases[i].waits);
        assert_int_equal(lease.nap_usec, cases[i].nap_usec);
    }
}

TEST(early_writeback_comes_once_for_each_checkpoint)
{
    const uint64_t elapsed[] = {5, 9, 2, 3};
    struct fixture f;
    prepare(&f);

    f.report.phase = PACE_PHASE_WRITE;
    for (size_t i = 0; i < LENGTH(elapsed); i++) {
        f.report.elapsed_usec = elapsed[i];
        assert_int_equal(ask(&f, ONLY(POLICY_EARLY_WRITEBACK)).write_back_everything, i % 2 == 0);
    }
}

TEST(observe_changes_nothing)
{
    struct fixture f;
    prepare(&f);
    f.file.work = work_scattered(5000, 5000 * PAGE_BYTES);

    struct advice advice = ask(&f, 0);
    assert_true(advice.lease.bytes > 0);
    assert_int_equal(advice.lease.flags | advice.lease.nap_usec | advice.lease.write_target, 0);
}

TEST(flushes_are_deferred_only_to_a_sweep_that_is_free_to_work)
{
    struct fixture f;
    prepare(&f);

    assert_true(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.flags & PACE_LEASE_DEFER_FLUSHES);
    f.controller.ceiling.bytes_per_second = 1 << 20;
    assert_false(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.flags & PACE_LEASE_DEFER_FLUSHES);
    prepare(&f);
    f.controller.congestion.stalled_usec = 2 * SEC;
    assert_false(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.flags & PACE_LEASE_DEFER_FLUSHES);
}

/* Returns the seconds that the fsync waits, while the file's backlog falls to `floor`. */
static double wait_for_sync(uint64_t floor)
{
    struct fixture f;
    prepare(&f);
    f.controller.pace.share = 10;

    for (uint64_t pages = 2000;; pages -= pages > floor ? 10 : 0) {
        f.file.work = work_scattered(pages, pages * PAGE_BYTES);
        if (ask(&f, ONLY(POLICY_ADAPTIVE)).lease.bytes)
            return seconds_of(f.report.elapsed_usec);
        f.report.elapsed_usec += 20 * MSEC;
    }
}

TEST(an_fsync_waits_until_its_file_is_small_or_has_stopped_shrinking)
{
    assert_between(wait_for_sync(0), 3.9, 4);
    assert_between(wait_for_sync(1000), 2.1, 4);
    assert_between(wait_for_sync(2000), 2, 2.5);
}

TEST(writes_that_are_seen_late_do_not_count_against_the_first_pass)
{
    struct fixture f;
    prepare(&f);
    f.controller.pace.share = 10;

    uint64_t pages = 1000;
    do {
        f.report.elapsed_usec += 20 * MSEC;
        pages += f.report.elapsed_usec == 500 * MSEC ? 1000 : 0;
        pages -= 10;
        f.file.work = work_scattered(pages, pages * PAGE_BYTES);
    } while (ask(&f, ONLY(POLICY_ADAPTIVE)).lease.bytes == 0 && pages > 0);
    assert_between(pages, 10, 40);
}

TEST(time_spent_on_another_cluster_does_not_count_against_a_pass)
{
    struct fixture f;
    prepare(&f);
    f.file.work = work_scattered(1200, 1200 * PAGE_BYTES); /* 12 s, and it never shrinks */

    do {
        f.report.elapsed_usec += 20 * MSEC;
        f.waits_its_turn = f.report.elapsed_usec % (10 * SEC) >= 8 * SEC;
    } while (ask(&f, ONLY(POLICY_ADAPTIVE)).lease.bytes == 0 && f.report.elapsed_usec < 60 * SEC);
    assert_between(seconds_of(f.report.elapsed_usec), 14, 15);
}

TEST(the_writes_end_early_by_the_forecast_whichever_deadline_is_nearer)
{
    struct fixture f;
    prepare(&f);
    f.report = (struct pace_report){
        .phase = PACE_PHASE_WRITE, .budget_used = 5000, .deadline_usec = 50 * SEC};

    f.forecast = 8;
    assert_int_equal(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.write_target, 0); /* it is only a guess */
    measure(&f);
    f.forecast = 0;
    assert_int_equal(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.write_target, 0);
    f.forecast = 8;
    assert_between(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.write_target, 8490, 8510);
    f.report.deadline_usec = 10 * SEC;
    assert_between(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.write_target, 4490, 4510);
}

/* Returns the share of the budget that the writes take, with naps of a thousandth of it. */
static double write_phase(uint32_t write_target)
{
    struct schedule schedule = {.buffers = 20000};
    double used = 0;

    for (unsigned done = 1; done <= 20000; done++)
        if (done / 20000.0 * 0.9 >= used) {
            schedule_note_nap(&schedule, used, used, 0.9);
            used += schedule_skips_nap(&schedule, write_target) ? 0 : 0.001;
        }
    return used;
}

TEST(skipped_naps_meet_the_target_but_never_one_below_the_floor)
{
    assert_between(write_phase(0), 0.89, 0.91);
    assert_between(write_phase(9500), 0.89, 0.91);
    assert_between(write_phase(5000), 0.49, 0.51);
    assert_between(write_phase(1), 0.24, 0.26);
}

/* Steps the controller while the drain writes so many pages a second. */
static struct pace_lease lease_after(struct fixture *f, uint64_t usec, uint64_t backlog_pages,
                                     uint64_t page_rate)
{
    struct sample sample = {.interval_usec = 100 * MSEC,
                            .drained = work_scattered(page_rate / 10, page_rate / 10 * PAGE_BYTES),
                            .backlog = work_scattered(backlog_pages, backlog_pages * PAGE_BYTES),
                            .deadline_usec = NO_DEADLINE,
                            .expiry_usec = NO_DEADLINE};

    for (uint64_t done = 0; done < usec; done += sample.interval_usec)
        controller_step(&f->controller, &sample);
    return ask(f, ONLY(POLICY_ADAPTIVE)).lease;
}

TEST(flushes_are_deferred_and_writes_hurried_only_while_the_drain_keeps_up)
{
    struct fixture f;
    prepare(&f);
    f.report = (struct pace_report){.phase = PACE_PHASE_WRITE, .deadline_usec = 30 * SEC};
    f.forecast = 5;
    measure(&f);

    struct pace_lease lease = lease_after(&f, 10 * SEC, 5000, 1000);
    assert_true((lease.flags & PACE_LEASE_DEFER_FLUSHES) && lease.write_target > 0);
    assert_true(lease_after(&f, SEC, 5000, 0).flags & PACE_LEASE_DEFER_FLUSHES);

    lease = lease_after(&f, 3 * SEC, 5000, 0);
    assert_int_equal(lease.flags | lease.write_target, 0);

    /* What was enough to keep the offer does not win it back. */
    assert_int_equal(lease_after(&f, 10 * SEC, 5000, 1000).flags, 0);
    assert_true(lease_after(&f, SEC, 1000, 1000).flags & PACE_LEASE_DEFER_FLUSHES);
    assert_true(lease_after(&f, 60 * SEC, 10, 0).flags & PACE_LEASE_DEFER_FLUSHES);
}

static int paced_hastes(struct fixture *f, unsigned set)
{
    return ask(f, set).lease.flags & (PACE_LEASE_FAST_CHECKPOINTS | PACE_LEASE_BACKUP_CHECKPOINTS);
}

static void commit_for(struct fixture *f, uint64_t seconds, uint64_t flushes_a_second)
{
    for (uint64_t i = 0; i < seconds; i++)
        controller_step(&f->controller, &(struct sample){.interval_usec = SEC,
                                                         .wal_flushes.count = flushes_a_second,
                                                         .deadline_usec = NO_DEADLINE,
                                                         .expiry_usec = NO_DEADLINE});
}

TEST(auto_paces_a_backup_only_while_commits_go_to_a_device_that_needs_help)
{
    struct fixture f;
    prepare(&f);

    f.fast_pacing = FAST_PACING_AUTO;
    commit_for(&f, 5, 1);
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_ADAPTIVE)), 0);
    commit_for(&f, 1, 100);
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_ADAPTIVE)), PACE_LEASE_BACKUP_CHECKPOINTS);
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_FSYNC_PAUSE)), 0);

    f.fast_pacing = FAST_PACING_NO;
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_ADAPTIVE)), 0);

    f.fast_pacing = FAST_PACING_AUTO;
    f.controller.stands_aside = true;
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_ADAPTIVE)), 0);
    commit_for(&f, 15, 0);
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_ADAPTIVE)), 0);

    f.fast_pacing = FAST_PACING_YES;
    assert_int_equal(paced_hastes(&f, ONLY(POLICY_ADAPTIVE)),
                     PACE_LEASE_FAST_CHECKPOINTS | PACE_LEASE_BACKUP_CHECKPOINTS);
}

TEST(a_hurried_checkpoint_waits_30_seconds_at_most_however_long_the_interval)
{
    struct schedule schedule = {.timeout_usec = 3600e6, .hurried_delay_usec = 29.9e6};
    struct pace_report report = {.phase = PACE_PHASE_SYNC};

    assert_true(schedule_allows_wait(&schedule, &report, 0.1, 0));
    schedule.hurried_delay_usec = 30e6;
    assert_false(schedule_allows_wait(&schedule, &report, 0.1, 0));
}

TEST(no_batch_is_asked_for_if_a_disk_without_a_cache_would_get_part_of_it)
{
    struct fixture f;
    prepare(&f);

    f.controller.clean_ahead = (struct clean_ahead){.seconds = 10, .writing_seconds = 2};
    assert_int_equal(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.clean_ahead_usec, 10 * SEC);
    f.has_uncached_device = true;
    assert_int_equal(ask(&f, ONLY(POLICY_ADAPTIVE)).lease.clean_ahead_usec, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fsync_ratio_sleeps_in_proportion_after_a_slow_fsync),
        cmocka_unit_test(fsync_pause_comes_between_fsyncs_and_the_longest_of_several_wins),
        cmocka_unit_test(fsync_spread_naps_only_while_ahead_of_schedule),
        cmocka_unit_test(write_ramp_lags_at_first_and_then_not_at_all),
        cmocka_unit_test(early_writeback_comes_once_for_each_checkpoint),
        cmocka_unit_test(observe_changes_nothing),
        cmocka_unit_test(flushes_are_deferred_only_to_a_sweep_that_is_free_to_work),
        cmocka_unit_test(an_fsync_waits_until_its_file_is_small_or_has_stopped_shrinking),
        cmocka_unit_test(writes_that_are_seen_late_do_not_count_against_the_first_pass),
        cmocka_unit_test(time_spent_on_another_cluster_does_not_count_against_a_pass),
        cmocka_unit_test(the_writes_end_early_by_the_forecast_whichever_deadline_is_nearer),
        cmocka_unit_test(skipped_naps_meet_the_target_but_never_one_below_the_floor),
        cmocka_unit_test(flushes_are_deferred_and_writes_hurried_only_while_the_drain_keeps_up),
        cmocka_unit_test(auto_paces_a_backup_only_while_commits_go_to_a_device_that_needs_help),
        cmocka_unit_test(a_hurried_checkpoint_waits_30_seconds_at_most_however_long_the_interval),
        cmocka_unit_test(no_batch_is_asked_for_if_a_disk_without_a_cache_would_get_part_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
