#include "bpf/maps.h"
#include "core/measure/histogram.h"
#include "core/verdict/verdict.h"
#include "unit.h"

#define TARGET_USEC (50 * USEC_PER_MSEC)

TEST(the_probes_put_each_latency_in_the_bucket_that_the_core_expects)
{
    assert_int_equal(probe_bucket(0), 0);
    for (size_t i = 0; i < BUCKETS - 1; i++) {
        assert_int_equal(probe_bucket(histogram_bound_usec(i) - 1), i);
        assert_int_equal(probe_bucket(histogram_bound_usec(i)), i + 1);
    }
    assert_int_equal(probe_bucket(UINT64_MAX), BUCKETS - 1);
}

TEST(a_few_long_flushes_set_the_p99_if_they_fill_a_hundredth_of_the_time)
{
    struct histogram flushes = {0};

    assert_int_equal(histogram_commit_p99_usec(&flushes, USEC_PER_SEC), 0);
    flushes.counts[probe_bucket(1000)] = 30000;
    flushes.counts[probe_bucket(400000)] = 1;
    assert_between(histogram_commit_p99_usec(&flushes, 60 * USEC_PER_SEC), 875, 1125);
    flushes.counts[probe_bucket(400000)] = 5;
    assert_between(histogram_commit_p99_usec(&flushes, 60 * USEC_PER_SEC), 350000, 450000);
    assert_between(histogram_slow_usec(&flushes, TARGET_USEC), 1750000, 2250000);
}

/* A second of a device that takes 1,000 requests, in which one source has sent so many. */
static struct tick second(enum source source, uint64_t requests, uint64_t slow_usec)
{
    struct work work = work_scattered(requests, requests * PAGE_BYTES);
    struct tick tick = {.interval_usec = USEC_PER_SEC,
                        .target_usec = TARGET_USEC,
                        .slow_usec = slow_usec,
                        .completed = {requests, work.bytes, slow_usec ? 100 * slow_usec : 1000},
                        .traffic = work,
                        .seek_seconds = 0.001,
                        .byte_seconds = 1e-9};
    tick.sent[source] = work;
    tick.wal_requests = source == SOURCE_WAL ? requests : 0;
    return tick;
}

/* Returns how many stalls have ended. */
static unsigned feed(struct stall_finder *finder, unsigned count, struct tick tick)
{
    unsigned ended = 0;

    while (count-- > 0)
        ended += stall_observe(finder, &tick);
    return ended;
}

static enum verdict verdict_on(struct tick calm, struct tick slow)
{
    struct stall_finder finder = {0};

    assert_int_equal(feed(&finder, 30, calm), 0);
    assert_int_equal(feed(&finder, 4, slow), 0);
    assert_int_equal(feed(&finder, LEAD_IN_TICKS, calm), 1);
    return stall_verdict(&finder.stall);
}

TEST(one_slow_flush_is_no_stall_and_a_short_gap_ends_none)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), slow = second(SOURCE_FLUSHER, 1000, 200000);
    struct stall_finder finder = {0};

    assert_int_equal(feed(&finder, 1, slow), 0);
    assert_int_equal(feed(&finder, 5, calm), 0);
    assert_int_equal(feed(&finder, 1, slow), 0);
    assert_int_equal(feed(&finder, 1, calm), 0);
    assert_int_equal(feed(&finder, 1, slow), 0);
    assert_int_equal(feed(&finder, 5, calm), 1);
    assert_int_equal(finder.stall.waited_usec, 400000);
    assert_int_equal(feed(&finder, 650, slow), 2);
}

TEST(whoever_kept_the_device_busy_is_blamed)
{
    static const char *const verdicts[SOURCES] = {
        [SOURCE_CHECKPOINT] = "checkpoint", [SOURCE_FLUSHER] = "flusher",
        [SOURCE_OTHER] = "other_process",   [SOURCE_DRAIN] = "drain",
        [SOURCE_BACKENDS] = "overload",     [SOURCE_WAL] = "overload"};
    struct tick calm = second(SOURCE_CHECKPOINT, 100, 0),
                slow = second(SOURCE_DRAIN, 1000, USEC_PER_SEC);

    for (enum source each = 0; each < SOURCES; each++)
        assert_string_equal(verdict_name(verdict_on(calm, second(each, 1000, USEC_PER_SEC))),
                            verdicts[each]);
    slow.is_overloaded = true;
    assert_int_equal(verdict_on(calm, slow), VERDICT_OVERLOAD);
}

TEST(of_two_senders_the_busier_is_blamed)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), slow = second(SOURCE_OTHER, 1000, USEC_PER_SEC);
    struct work more = work_scattered(600, 600 * PAGE_BYTES),
                less = work_scattered(400, 400 * PAGE_BYTES);

    slow.sent[SOURCE_OTHER] = more;
    slow.sent[SOURCE_CHECKPOINT] = less;
    assert_int_equal(verdict_on(calm, slow), VERDICT_OTHER_PROCESS);
    slow.sent[SOURCE_OTHER] = less;
    slow.sent[SOURCE_CHECKPOINT] = more;
    assert_int_equal(verdict_on(calm, slow), VERDICT_CHECKPOINT);
}

TEST(nobody_is_blamed_for_requests_whose_sender_was_not_seen)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), slow = second(SOURCE_WAL, 1000, USEC_PER_SEC);

    calm.sent[SOURCE_WAL] = slow.sent[SOURCE_WAL] = (struct work){0};
    assert_int_equal(verdict_on(calm, slow), VERDICT_UNKNOWN);
}

TEST(small_requests_that_are_slow_with_no_queue_are_the_devices_fault)
{
    struct tick slow = second(SOURCE_CHECKPOINT, 1000, USEC_PER_SEC);

    slow.completed.latency_usec = 2 * USEC_PER_SEC;
    assert_int_equal(verdict_on(second(SOURCE_CHECKPOINT, 900, 0), slow), VERDICT_DEVICE);
    assert_int_equal(verdict_on(second(SOURCE_WAL, 10, 0), slow), VERDICT_CHECKPOINT);
}

TEST(a_flood_is_blamed_although_the_device_pauses_or_falls_short_of_its_model)
{
    struct tick slow = second(SOURCE_CHECKPOINT, 1000, USEC_PER_SEC);

    slow.frozen_usec = 2 * USEC_PER_SEC;
    assert_int_equal(verdict_on(second(SOURCE_WAL, 10, 0), slow), VERDICT_CHECKPOINT);
    slow = second(SOURCE_CHECKPOINT, 300, USEC_PER_SEC);
    assert_int_equal(verdict_on(second(SOURCE_WAL, 10, 0), slow), VERDICT_CHECKPOINT);
}

TEST(a_device_that_has_slowed_is_blamed_however_long_the_stall)
{
    struct stall_finder finder = {0};

    feed(&finder, 30, second(SOURCE_WAL, 10, 0));
    for (int i = 0; i < 20; i++) {
        feed(&finder, 5, second(SOURCE_CHECKPOINT, 50, USEC_PER_SEC));
        assert_int_equal(stall_verdict(&finder.stall), VERDICT_DEVICE);
    }
}

TEST(whoever_filled_the_cache_just_before_is_blamed)
{
    struct stall_finder finder = {0};

    feed(&finder, 1, second(SOURCE_CHECKPOINT, 20000, 0));
    feed(&finder, 3, second(SOURCE_BACKENDS, 900, USEC_PER_SEC));
    assert_int_equal(stall_verdict(&finder.stall), VERDICT_CHECKPOINT);
}

TEST(a_checkpoint_is_not_blamed_for_a_slow_or_frozen_device_or_for_throttling)
{
    struct tick calm = second(SOURCE_CHECKPOINT, 300, 0),
                slow = second(SOURCE_CHECKPOINT, 100, USEC_PER_SEC);

    assert_int_equal(verdict_on(calm, slow), VERDICT_DEVICE);
    calm.seek_seconds = slow.seek_seconds = 0;
    assert_int_equal(verdict_on(calm, slow), VERDICT_DEVICE);

    slow = second(SOURCE_CHECKPOINT, 300, USEC_PER_SEC);
    slow.frozen_usec = 3 * USEC_PER_SEC;
    assert_int_equal(verdict_on(calm, slow), VERDICT_DEVICE);

    slow = calm;
    slow.throttled_usec = 800000;
    assert_int_equal(verdict_on(calm, slow), VERDICT_THROTTLING);

    slow = calm;
    slow.slow_usec = 800000;
    assert_int_equal(verdict_on(calm, slow), VERDICT_UNKNOWN);
}

static struct judgement judgement_on(struct tick calm, struct tick slow)
{
    struct stall_finder finder = {0};

    feed(&finder, 30, calm);
    feed(&finder, 4, slow);
    assert_true(stall_is_running(&finder));
    return stall_judge(&finder.stall);
}

TEST(a_mixed_cause_is_shown_as_mixed_and_is_not_sure)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), slow = second(SOURCE_OTHER, 1000, USEC_PER_SEC);

    assert_int_equal(judgement_on(calm, slow).confidence, CONFIDENCE_SURE);
    slow.waits[WAITING_FOR_LOCK] =
        (struct wait_totals){.stuck_usec = 600000, .longest_usec = 600000};

    struct judgement judgement = judgement_on(calm, slow);
    assert_int_equal(judgement.main.verdict, VERDICT_OTHER_PROCESS);
    assert_int_equal(judgement.second.verdict, VERDICT_LOCK);
    assert_between(judgement.second.share, 0.37, 0.38);
    assert_int_equal(judgement.confidence, CONFIDENCE_LIKELY);
}

TEST(a_checkpoint_and_the_flusher_together_outweigh_the_clusters_own_traffic)
{
    struct tick slow = second(SOURCE_BACKENDS, 1000, USEC_PER_SEC);

    slow.sent[SOURCE_BACKENDS] = work_scattered(480, 480 * PAGE_BYTES);
    slow.sent[SOURCE_CHECKPOINT] = work_scattered(270, 270 * PAGE_BYTES);
    slow.sent[SOURCE_FLUSHER] = work_scattered(250, 250 * PAGE_BYTES);

    struct judgement judgement = judgement_on(second(SOURCE_WAL, 10, 0), slow);
    assert_int_equal(judgement.main.verdict, VERDICT_CHECKPOINT);
    assert_int_equal(judgement.second.verdict, VERDICT_FLUSHER);
}

TEST(wal_is_bulk_only_in_large_requests_and_may_wait_in_a_volatile_caches_flushes)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), slow = second(SOURCE_WAL, 3000, USEC_PER_SEC);

    assert_int_equal(verdict_on(calm, slow), VERDICT_OVERLOAD);
    slow.wal_requests = 30;
    assert_int_equal(verdict_on(calm, slow), VERDICT_BULK_LOAD);
    slow.completed.latency_usec = 1000;
    assert_int_equal(verdict_on(calm, slow), VERDICT_UNKNOWN);
    slow.cache_flush_usec = 900000;
    assert_int_equal(verdict_on(calm, slow), VERDICT_BULK_LOAD);
}

TEST(reads_are_shared_out_between_queries_and_backups)
{
    struct tick calm = second(SOURCE_WAL, 10, 0),
                slow = second(SOURCE_BACKENDS, 1000, USEC_PER_SEC);

    slow.read = slow.traffic;
    slow.parties[ROLE_READER] = (struct party){1, 77, .name = "psql"};
    assert_int_equal(verdict_on(calm, slow), VERDICT_READS);
    slow.read = work_scattered(400, 400 * PAGE_BYTES);
    slow.backed_up = work_scattered(600, 600 * PAGE_BYTES);
    slow.parties[ROLE_BACKUP] = (struct party){1, 78, .name = "pg_dump"};

    struct judgement mixed = judgement_on(calm, slow);
    assert_int_equal(mixed.main.verdict, VERDICT_BACKUP);
    assert_int_equal(mixed.main.who.pid, 78);
    assert_int_equal(mixed.second.verdict, VERDICT_READS);
    assert_int_equal(mixed.second.who.pid, 77);
}

TEST(the_usual_reads_share_no_blame_with_a_checkpoint_and_further_ones_do)
{
    struct tick calm = second(SOURCE_BACKENDS, 500, 0),
                slow = second(SOURCE_CHECKPOINT, 300, USEC_PER_SEC);

    slow.sent[SOURCE_BACKENDS] = slow.read = calm.read = calm.traffic;
    slow.traffic = work_add(slow.traffic, slow.read);
    assert_int_equal(judgement_on(calm, slow).main.verdict, VERDICT_CHECKPOINT);
    assert_true(judgement_on(calm, slow).second.share == 0);

    calm = second(SOURCE_WAL, 10, 0);
    assert_int_equal(judgement_on(calm, slow).main.verdict, VERDICT_READS);
    assert_int_equal(judgement_on(calm, slow).second.verdict, VERDICT_CHECKPOINT);
}

TEST(a_device_that_keeps_pausing_is_blamed_beside_a_reader_but_not_beside_a_writer)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), slow = second(SOURCE_OTHER, 1000, USEC_PER_SEC);

    slow.written = calm.written = calm.traffic;
    assert_int_equal(verdict_on(calm, slow), VERDICT_OTHER_PROCESS);
    slow.frozen_usec = 650000;
    assert_int_equal(verdict_on(calm, slow), VERDICT_DEVICE);
    slow.written = slow.traffic;
    assert_int_equal(verdict_on(calm, slow), VERDICT_OTHER_PROCESS);
}

TEST(a_burst_as_the_device_recovers_takes_no_blame)
{
    struct tick calm = second(SOURCE_WAL, 10, 0);
    struct stall_finder finder = {0};

    feed(&finder, 30, calm);
    feed(&finder, 4, second(SOURCE_OTHER, 1000, USEC_PER_SEC));
    feed(&finder, 1, second(SOURCE_CHECKPOINT, 20000, 300000));
    assert_int_equal(feed(&finder, LEAD_IN_TICKS, calm), 1);
    assert_int_equal(stall_verdict(&finder.stall), VERDICT_OTHER_PROCESS);
}

TEST(the_usual_traffic_is_known_from_the_first_calm_seconds)
{
    struct stall_finder finder = {0};

    feed(&finder, LEAD_IN_TICKS + 1, second(SOURCE_BACKENDS, 1000, 0));
    feed(&finder, 2, second(SOURCE_BACKENDS, 1000, USEC_PER_SEC));
    assert_false(stall_had_more_work(&finder.stall));
}

TEST(a_device_that_does_twice_its_usual_work_has_neither_slowed_nor_frozen)
{
    struct tick calm = second(SOURCE_WAL, 400, 0), slow = second(SOURCE_WAL, 800, USEC_PER_SEC);

    slow.completed.latency_usec = USEC_PER_SEC;
    assert_int_equal(verdict_on(calm, slow), VERDICT_OVERLOAD);
    slow.frozen_usec = 2 * USEC_PER_SEC;
    assert_int_equal(verdict_on(calm, slow), VERDICT_OVERLOAD);
    assert_int_equal(verdict_on(second(SOURCE_WAL, 800, 0), slow), VERDICT_DEVICE);

    /* A segment's zeros may be one request, which shows only once it is complete. */
    slow.waits[WAITING_FOR_SEGMENT] =
        (struct wait_totals){.stuck_usec = USEC_PER_SEC, .sessions = 8};
    assert_int_equal(verdict_on(second(SOURCE_WAL, 800, 0), slow), VERDICT_WAL_SEGMENT);
}

TEST(a_long_wait_for_a_lock_does_not_swallow_a_checkpoints_stall)
{
    struct tick locked = second(SOURCE_WAL, 10, 0),
                both = second(SOURCE_CHECKPOINT, 1000, USEC_PER_SEC);
    struct stall_finder finder = {0};

    locked.waits[WAITING_FOR_LOCK] = both.waits[WAITING_FOR_LOCK] =
        (struct wait_totals){.stuck_usec = 400000, .longest_usec = 400000};
    assert_int_equal(feed(&finder, 60, locked), 0);
    assert_int_equal(feed(&finder, 1, both), 1);
    assert_int_equal(stall_verdict(&finder.stall), VERDICT_LOCK);
    assert_int_equal(feed(&finder, 9, both) + feed(&finder, 5, locked), 0);
    assert_int_equal(feed(&finder, 1, locked), 1);
    assert_int_equal(stall_verdict(&finder.stall), VERDICT_CHECKPOINT);
    assert_int_equal(finder.stall.flush_usec, 10 * USEC_PER_SEC);
}

TEST(without_the_module_a_queue_is_inferred_from_flushes_that_leave_no_pause)
{
    struct tick tick = second(SOURCE_CHECKPOINT, 1000, 0);
    struct stall_finder finder = {0};

    tick.laboured_usec = 500000;
    feed(&finder, 10, tick);
    assert_false(stall_is_running(&finder));
    tick.laboured_usec = 950000;
    feed(&finder, 1, tick);
    assert_true(stall_is_running(&finder));
}

TEST(samples_that_meet_many_quick_waits_make_no_stall)
{
    struct tick tick = second(SOURCE_BACKENDS, 500, 0);
    struct stall_finder finder = {0};

    tick.longest_usec = tick.read_usec = 2000;
    tick.waits[WAITING_FOR_WAL] = tick.waits[WAITING_FOR_READ] =
        (struct wait_totals){.stuck_usec = 900000, .longest_usec = 100000};
    feed(&finder, 10, tick);
    assert_false(stall_is_running(&finder));

    tick.longest_usec = 45000;
    feed(&finder, 1, tick);
    assert_true(stall_is_running(&finder));
    assert_int_equal(finder.stall.flush_usec, 0);
}

TEST(a_cache_that_is_still_full_of_a_flood_is_no_slower_device)
{
    struct tick calm = second(SOURCE_WAL, 10, 0), after = second(SOURCE_WAL, 10, USEC_PER_SEC);
    struct stall_finder finder = {0};

    after.completed.latency_usec = USEC_PER_SEC;
    assert_int_equal(verdict_on(calm, after), VERDICT_DEVICE);
    feed(&finder, 30, calm);
    feed(&finder, 3, second(SOURCE_OTHER, 1000, USEC_PER_SEC));
    assert_int_equal(feed(&finder, 4, calm), 1);
    feed(&finder, 2, after);
    assert_int_equal(stall_verdict(&finder.stall), VERDICT_OTHER_PROCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probes_put_each_latency_in_the_bucket_that_the_core_expects),
        cmocka_unit_test(a_few_long_flushes_set_the_p99_if_they_fill_a_hundredth_of_the_time),
        cmocka_unit_test(one_slow_flush_is_no_stall_and_a_short_gap_ends_none),
        cmocka_unit_test(whoever_kept_the_device_busy_is_blamed),
        cmocka_unit_test(a_mixed_cause_is_shown_as_mixed_and_is_not_sure),
        cmocka_unit_test(a_checkpoint_and_the_flusher_together_outweigh_the_clusters_own_traffic),
        cmocka_unit_test(
            wal_is_bulk_only_in_large_requests_and_may_wait_in_a_volatile_caches_flushes),
        cmocka_unit_test(reads_are_shared_out_between_queries_and_backups),
        cmocka_unit_test(a_device_that_does_twice_its_usual_work_has_neither_slowed_nor_frozen),
        cmocka_unit_test(a_burst_as_the_device_recovers_takes_no_blame),
        cmocka_unit_test(the_usual_traffic_is_known_from_the_first_calm_seconds),
        cmocka_unit_test(
            a_device_that_keeps_pausing_is_blamed_beside_a_reader_but_not_beside_a_writer),
        cmocka_unit_test(the_usual_reads_share_no_blame_with_a_checkpoint_and_further_ones_do),
        cmocka_unit_test(a_long_wait_for_a_lock_does_not_swallow_a_checkpoints_stall),
        cmocka_unit_test(without_the_module_a_queue_is_inferred_from_flushes_that_leave_no_pause),
        cmocka_unit_test(samples_that_meet_many_quick_waits_make_no_stall),
        cmocka_unit_test(a_cache_that_is_still_full_of_a_flood_is_no_slower_device),
        cmocka_unit_test(of_two_senders_the_busier_is_blamed),
        cmocka_unit_test(nobody_is_blamed_for_requests_whose_sender_was_not_seen),
        cmocka_unit_test(small_requests_that_are_slow_with_no_queue_are_the_devices_fault),
        cmocka_unit_test(a_flood_is_blamed_although_the_device_pauses_or_falls_short_of_its_model),
        cmocka_unit_test(a_device_that_has_slowed_is_blamed_however_long_the_stall),
        cmocka_unit_test(whoever_filled_the_cache_just_before_is_blamed),
        cmocka_unit_test(a_checkpoint_is_not_blamed_for_a_slow_or_frozen_device_or_for_throttling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
