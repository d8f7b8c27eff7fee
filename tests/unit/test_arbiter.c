#include "core/control/arbiter.h"
#include "unit.h"

#define CHUNKS    500
#define STEP_USEC (100 * USEC_PER_MSEC)

static struct claim claim_of(uint64_t cluster, enum demand demand, uint64_t deadline_seconds)
{
    return (struct claim){demand, deadline_seconds * USEC_PER_SEC, {1, cluster}, {1, cluster}};
}

TEST(the_nearest_deadline_goes_first_unless_somebody_waits_for_the_other)
{
    struct claim near = claim_of(1, DEMAND_SYNC, 5), far = claim_of(2, DEMAND_SYNC, 50), none = {0};

    assert_true(claim_precedes(&near, &far) && !claim_precedes(&far, &near));
    assert_true(claim_precedes(&far, &none) && !claim_precedes(&none, &far));
    near.demand = DEMAND_PAUSE;
    assert_true(claim_precedes(&near, &far));
    far.demand = DEMAND_FAST_SYNC;
    assert_true(claim_precedes(&far, &near) && !claim_precedes(&near, &far));
}

/* Two clusters have a file each that is always dirty. The second's checkpointer waits for 30 s. */
static void sweep(bool others_have_backlog, uint32_t taken[2])
{
    static struct dirty_chunk chunks[2][CHUNKS];
    struct dirty_file files[2], *pointers[2] = {&files[0], &files[1]};
    struct claim claim = claim_of(2, DEMAND_SYNC, 60);
    struct backlog backlog = {0};
    struct arbiter arbiter = {0};
    struct dirty_range range;

    for (uint64_t usec = 0; usec < 30 * USEC_PER_SEC; usec += STEP_USEC) {
        for (uint32_t i = 0; i < 2; i++) {
            for (uint32_t j = 0; j < CHUNKS; j++)
                chunks[i][j] = (struct dirty_chunk){.blocks = 1, .index = j};
            files[i] = (struct dirty_file){
                .id = {1, i + 1}, .drainable = true, .chunks = chunks[i], .chunk_count = CHUNKS};
        }
        backlog_replace(&backlog, pointers, 2);
        arbiter_step(&arbiter, &backlog, &claim, others_have_backlog, STEP_USEC);
        assert_true(backlog_take(&backlog, 0.1, UINT64_MAX, &range));

        /* Each carries on from where it was interrupted. */
        assert_int_equal(range.chunks[0].index, taken[range.file - files]++);
        assert_int_equal(arbiter_serves_another(&arbiter, claim.cluster), range.file == &files[0]);
        assert_true(arbiter_serves_another(&arbiter, files[0].id));
    }
}

TEST(a_waiting_checkpointer_has_the_whole_sweep_if_nobody_else_needs_it)
{
    uint32_t taken[2] = {0};

    sweep(false, taken);
    assert_int_equal(taken[0], 0);
}

TEST(the_other_clusters_keep_a_fifth_of_the_sweep)
{
    uint32_t taken[2] = {0};

    sweep(true, taken);
    assert_int_equal(4 * taken[0], taken[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nearest_deadline_goes_first_unless_somebody_waits_for_the_other),
        cmocka_unit_test(a_waiting_checkpointer_has_the_whole_sweep_if_nobody_else_needs_it),
        cmocka_unit_test(the_other_clusters_keep_a_fifth_of_the_sweep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
