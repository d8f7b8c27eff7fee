#include "base/clock.h"
#include "daemon/pacing/checkpointer.h"
#include "daemon/pacing/losses.h"
#include "unit.h"

#define FILE_OF(major) "PG_" #major "_202209061/5/16390"

/* Of three clusters, the first two have a tablespace in one directory. The first has its watch. */
struct fixture {
    char directory[32];
    sd_event *event;
    struct stored stored;
    struct inventory inventory;
    struct watch tablespace;
    struct cluster clusters[3];
    struct checkpointer checkpointers[3];
};

static int set_up(void **state)
{
    struct fixture *f = *state = must(calloc(1, sizeof(*f)));

    snprintf(f->directory, sizeof(f->directory), "/tmp/ckptd-losses.XXXXXX");
    f->inventory.stored = &f->stored;
    f->tablespace = (struct watch){
        .dir = {.path = "/data/pg_tblspc/16400", .is_tablespace = true, .id = {1, 2}},
        .cluster = &f->clusters[0]};
    LIST_INSERT_HEAD(&f->clusters[0].watches, &f->tablespace, of_cluster);
    TAILQ_INIT(&f->inventory.clusters);
    for (size_t i = 0; i < LENGTH(f->clusters); i++) {
        f->clusters[i].checkpointer = &f->checkpointers[i];
        f->checkpointers[i].server_major = i == 0 ? 15 : 18;
        TAILQ_INSERT_TAIL(&f->inventory.clusters, &f->clusters[i], link);
    }
    f->clusters[1].shared[f->clusters[1].shared_count++] = f->tablespace.dir.id;

    char *directory = must(mkdtemp(f->directory));
    return sd_event_new(&f->event) < 0 ||
           state_file_open(f->event, directory, "a", "a", &f->stored.write_errors.file) < 0 ||
           state_file_open(f->event, directory, "b", "b", &f->stored.write_errors.copy) < 0;
}

static int tear_down(void **state)
{
    static const char *const names[] = {"a.json", "a.json.spare", "b.json", "b.json.spare"};
    CLEANUP(free_memory) struct fixture *f = *state;

    write_errors_close(&f->stored.write_errors, now_usec() + 60 * USEC_PER_SEC);
    sd_event_unref(f->event);
    for (size_t i = 0; i < LENGTH(names); i++) {
        char path[64];
        snprintf(path, sizeof(path), "%s/%s", f->directory, names[i]);
        unlink(path);
    }
    return rmdir(f->directory);
}

static const char *told(const struct fixture *f, size_t cluster)
{
    const struct pace_loss *loss = checkpointer_loss(&f->checkpointers[cluster], 60 * USEC_PER_SEC);
    return loss ? loss->path : "nothing";
}

TEST(in_a_shared_tablespace_each_major_is_told_of_its_own_loss_and_no_other_cluster_is)
{
    struct fixture *f = *state;

    losses_add(&f->inventory, &f->tablespace, FILE_OF(15), -EIO, now_usec());
    assert_string_equal(told(f, 1), "nothing");
    losses_add(&f->inventory, &f->tablespace, FILE_OF(18), -EIO, now_usec());
    assert_string_equal(told(f, 0), "pg_tblspc/16400/" FILE_OF(15));
    assert_string_equal(told(f, 1), "pg_tblspc/16400/" FILE_OF(18));
    assert_string_equal(told(f, 2), "nothing");
}

TEST(a_server_that_has_yet_to_report_is_told_and_judges_for_itself)
{
    struct fixture *f = *state;

    f->checkpointers[0].server_major = 0;
    losses_add(&f->inventory, &f->tablespace, FILE_OF(18), -EIO, now_usec());
    assert_string_equal(told(f, 0), "pg_tblspc/16400/" FILE_OF(18));
}

TEST(a_loss_is_told_although_the_jobs_watch_has_been_replaced)
{
    struct fixture *f = *state;
    struct watch dropped = {.dir = f->tablespace.dir};

    losses_add(&f->inventory, &dropped, FILE_OF(15), -EIO, now_usec());
    assert_string_equal(told(f, 0), "pg_tblspc/16400/" FILE_OF(15));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            in_a_shared_tablespace_each_major_is_told_of_its_own_loss_and_no_other_cluster_is,
            set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_server_that_has_yet_to_report_is_told_and_judges_for_itself, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_loss_is_told_although_the_jobs_watch_has_been_replaced,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
