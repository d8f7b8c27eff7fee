#include "core/measure/backlog.h"
#include "unit.h"

/* Three files, each with one dirty page in chunks 0, 10, 20 and 30. */
struct fixture {
    struct dirty_chunk chunks[3][4];
    struct dirty_file files[3], *pointers[3];
    struct backlog backlog;
};

static void snapshot(struct fixture *f)
{
    for (uint32_t i = 0; i < 3; i++) {
        for (uint32_t j = 0; j < 4; j++)
            f->chunks[i][j] = (struct dirty_chunk){.blocks = 3, .index = j * 10};
        f->files[i] = (struct dirty_file){
            .id = {1, i + 1}, .drainable = true, .chunks = f->chunks[i], .chunk_count = 4};
        f->pointers[i] = &f->files[i];
    }
    backlog_replace(&f->backlog, f->pointers, 3);
}

/* As inode * 100 + chunk, or zero. */
static uint64_t take_one(struct fixture *f)
{
    struct dirty_range range;
    return backlog_take(&f->backlog, 0.1, UINT64_MAX, &range)
               ? range.file->id.inode * 100 + range.chunks[0].index
               : 0;
}

TEST(each_run_of_blocks_is_one_request)
{
    struct fixture f = {0};
    snapshot(&f);
    f.chunks[0][0].blocks = UINT64_C(0xf000000000000d03);
    backlog_replace(&f.backlog, f.pointers, 3);

    assert_int_equal(f.files[0].work.requests, 4 + 3);
    assert_int_equal(f.files[0].work.bytes, (9 + 6) * BLOCK_BYTES);
}

TEST(new_blocks_that_nobody_can_drain_are_left_with_those_of_their_folio)
{
    struct fixture f = {0};
    snapshot(&f);
    f.chunks[0][0].index = 8;
    f.chunks[0][1].new_blocks = f.chunks[1][1].new_blocks = 1;
    f.files[0].leaves_new_blocks = true;
    backlog_replace(&f.backlog, f.pointers, 3);

    assert_int_equal(f.files[0].left.bytes, 2 * PAGE_BYTES);
    assert_int_equal(f.backlog.work.bytes, 10 * PAGE_BYTES);
    const uint64_t expected[] = {120, 130, 200, 210};
    for (size_t i = 0; i < LENGTH(expected); i++)
        assert_int_equal(take_one(&f), expected[i]);
}

TEST(the_sweep_can_keep_to_the_files_that_are_about_to_expire)
{
    struct fixture f = {.backlog = {.expiring_age_usec = 20, .takes_only_expiring = true}};
    snapshot(&f);
    f.files[0].age_usec = 19;
    f.files[1].age_usec = 20;
    backlog_replace(&f.backlog, f.pointers, 3);
    assert_int_equal(f.backlog.expiring.requests, 4);

    const uint64_t expected[] = {200, 210, 220, 230, 0};
    for (size_t i = 0; i < LENGTH(expected); i++)
        assert_int_equal(take_one(&f), expected[i]);
    assert_int_equal(f.backlog.expiring.requests, 0);

    f.backlog.takes_only_expiring = false;
    assert_int_equal(take_one(&f), 300);
}

TEST(the_sweep_is_sorted_and_carries_on_through_a_new_snapshot)
{
    struct fixture f = {0};
    snapshot(&f);
    for (int i = 0; i < 6; i++)
        take_one(&f);
    snapshot(&f);

    const uint64_t expected[] = {220, 230, 300, 310, 320, 330, 100, 110, 120, 130, 200, 210, 0};
    for (size_t i = 0; i < LENGTH(expected); i++)
        assert_int_equal(take_one(&f), expected[i]);
    assert_int_equal(f.backlog.work.bytes, 0);
}

TEST(a_slice_ends_at_either_limit_or_with_its_file)
{
    struct fixture f = {0};
    struct dirty_range range;
    snapshot(&f);

    const struct {
        double cost;
        uint64_t bytes;
        size_t count;
    } cases[] = {{2, UINT64_MAX, 2}, {100, UINT64_MAX, 2}, {100, 20000, 3}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_true(backlog_take(&f.backlog, cases[i].cost, cases[i].bytes, &range));
        assert_int_equal(range.count, cases[i].count);
    }
}

TEST(a_file_that_is_not_drainable_is_counted_but_never_taken)
{
    struct fixture f = {0};
    snapshot(&f);
    f.files[0].drainable = f.files[2].drainable = false;
    backlog_replace(&f.backlog, f.pointers, 3);

    assert_int_equal(f.files[0].work.requests, 4);
    for (uint64_t expected = 200; expected <= 230; expected += 10)
        assert_int_equal(take_one(&f), expected);
    assert_int_equal(take_one(&f), 0);
}

TEST(focus_keeps_the_sweep_in_one_file_until_it_is_clean)
{
    const uint64_t expected[] = {320, 330, 300, 310, 100};
    struct fixture f = {0};
    snapshot(&f);
    f.backlog.cursor_file = f.files[2].id;
    f.backlog.cursor_chunk = 15;

    for (size_t i = 0; i < LENGTH(expected); i++) {
        backlog_focus(&f.backlog, f.files[2].id);
        assert_int_equal(take_one(&f), expected[i]);
    }
}

TEST(a_backlog_is_surveyed_less_often_the_longer_a_pass_takes)
{
    struct fixture f = {0};
    snapshot(&f);
    take_one(&f);

    assert_int_equal(backlog_snapshot_usec(&f.backlog, DEMAND_SYNC, 1000), FRESH_SNAPSHOT_USEC);
    assert_true(backlog_snapshot_usec(&f.backlog, DEMAND_SYNC, 2) > 2 * FRESH_SNAPSHOT_USEC);
    assert_true(backlog_snapshot_usec(&f.backlog, DEMAND_NONE, 2) >
                backlog_snapshot_usec(&f.backlog, DEMAND_NONE, 1000));
    assert_true(backlog_snapshot_usec(&f.backlog, DEMAND_NONE, 1e-3) < USEC_PER_SEC);
}

TEST(a_span_is_shorter_the_denser_the_snapshot_and_stays_so_while_that_is_swept)
{
    struct fixture f = {0};
    assert_true(backlog_span_bytes(&f.backlog, 5) == UINT64_MAX);

    snapshot(&f);
    assert_int_equal(backlog_span_bytes(&f.backlog, 5), 4 * CHUNK_BYTES);

    f.files[1].drainable = f.files[2].drainable = false;
    for (size_t i = 0; i < LENGTH(f.chunks[0]); i++)
        f.chunks[0][i].blocks = UINT64_C(0x0003000300030003);
    backlog_replace(&f.backlog, f.pointers, 3);
    take_one(&f);
    assert_int_equal(backlog_span_bytes(&f.backlog, 10), 2 * CHUNK_BYTES);
    assert_int_equal(backlog_span_bytes(&f.backlog, 0), CHUNK_BYTES);
}

TEST(a_temporary_file_joins_the_backlog_only_at_its_own_age)
{
    struct fixture f = {.backlog = {.expiring_age_usec = 5, .temporary_age_usec = 20}};
    snapshot(&f);

    for (uint64_t age = 19; age <= 20; age++) {
        f.files[0].drainable = f.files[0].is_temporary = true;
        f.files[0].age_usec = age;
        backlog_replace(&f.backlog, f.pointers, 3);
        assert_int_equal(f.backlog.temporary.requests, 4);
        assert_int_equal(f.backlog.work.requests, age == 20 ? 12 : 8);
        assert_int_equal(f.backlog.expiring.requests, age == 20 ? 4 : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_temporary_file_joins_the_backlog_only_at_its_own_age),
        cmocka_unit_test(each_run_of_blocks_is_one_request),
        cmocka_unit_test(new_blocks_that_nobody_can_drain_are_left_with_those_of_their_folio),
        cmocka_unit_test(the_sweep_can_keep_to_the_files_that_are_about_to_expire),
        cmocka_unit_test(the_sweep_is_sorted_and_carries_on_through_a_new_snapshot),
        cmocka_unit_test(a_slice_ends_at_either_limit_or_with_its_file),
        cmocka_unit_test(a_file_that_is_not_drainable_is_counted_but_never_taken),
        cmocka_unit_test(focus_keeps_the_sweep_in_one_file_until_it_is_clean),
        cmocka_unit_test(a_backlog_is_surveyed_less_often_the_longer_a_pass_takes),
        cmocka_unit_test(
            a_span_is_shorter_the_denser_the_snapshot_and_stays_so_while_that_is_swept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
