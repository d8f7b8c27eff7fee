#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/host/sysfs.h"
#include "daemon/state/capacity.h"
#include "unit.h"

#define STORED_DISK "naa.600508b1001c4d41, 3907029168 sectors"

static const struct knowledge learned = {.model = {.seek_seconds = 0.002, .byte_seconds = 1e-8},
                                         .small_request_bytes = PAGE_BYTES,
                                         .small_gap_bytes = FAR_BYTES};

struct fixture {
    char directory[32], text[2048];
    int fd;
    sd_event *event;
    struct state_file *store;
};

static int set_up(void **state)
{
    struct fixture *f = *state = must(calloc(1, sizeof(*f)));

    snprintf(f->directory, sizeof(f->directory), "/tmp/ckptd-store.XXXXXX");
    f->fd = open(must(mkdtemp(f->directory)), O_PATH | O_CLOEXEC);
    return sd_event_new(&f->event) < 0;
}

static int tear_down(void **state)
{
    CLEANUP(free_memory) struct fixture *f = *state;

    state_file_close(f->store, now_usec() + 60 * USEC_PER_SEC);
    sd_event_unref(f->event);
    unlinkat(f->fd, "capacity.json", 0);
    unlinkat(f->fd, "capacity.json.damaged", 0);
    unlinkat(f->fd, "capacity.json.spare", 0);
    close(f->fd);
    return rmdir(f->directory);
}

static void restart(struct fixture *f)
{
    assert_true(state_file_close(f->store, now_usec() + 60 * USEC_PER_SEC));
    assert_int_equal(capacity_open(f->event, f->directory, &f->store), 0);
}

/* No file can grow past `bytes` while the store saves and opens again. */
static void restart_with_room_for(struct fixture *f, rlim_t bytes)
{
    struct rlimit usual;

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max});
    bool closed = state_file_close(f->store, now_usec() + 60 * USEC_PER_SEC);
    int r = capacity_open(f->event, f->directory, &f->store);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(closed && r == 0);
}

static void write_file(struct fixture *f, const char *name, const char *text)
{
    CLEANUP(close_fd) int fd = openat(f->fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(dprintf(fd, "%s", text) >= 0);
}

static void start_with(struct fixture *f, const char *text)
{
    write_file(f, "capacity.json", text);
    restart(f);
}

static void start_having_saved(struct fixture *f)
{
    restart(f);
    capacity_put(f->store, "disk", &learned);
    restart(f);
}

static bool knows(const struct fixture *f, const char *identity)
{
    struct knowledge known;
    return capacity_get(f->store, identity, &known);
}

static const char *contents(struct fixture *f, int directory_fd, const char *path)
{
    assert_int_equal(read_text(directory_fd, path, f->text, sizeof(f->text)), 0);
    return f->text;
}

TEST(format_1_opens_whole_and_outlasts_a_save)
{
    struct fixture *f = *state;
    struct knowledge known;

    start_with(f, contents(f, AT_FDCWD, "tests/data/capacity-format-1.json"));
    capacity_put(f->store, "odd \xff\"name", &learned);
    restart(f);

    assert_true(capacity_get(f->store, STORED_DISK, &known));
    assert_between(knowledge_capacity(&known).iops, 770, 780);
    assert_between(knowledge_capacity(&known).bytes_per_second, 1.50e8, 1.51e8);
    assert_int_equal(known.cache_bytes, 16100000);
    assert_true(capacity_get(f->store, "odd \xff\"name", &known));
    assert_between(knowledge_capacity(&known).iops, 480, 481);
    assert_false(capacity_get(f->store, "another", &known));
}

TEST(what_has_been_forgotten_is_dropped)
{
    struct fixture *f = *state;
    struct knowledge known;

    start_with(f, contents(f, AT_FDCWD, "tests/data/capacity-format-1.json"));
    capacity_put(f->store, STORED_DISK, &(struct knowledge){.model = model_prior()});
    restart(f);
    assert_false(capacity_get(f->store, STORED_DISK, &known));
}

TEST(figures_that_no_disk_has_are_not_used)
{
    struct fixture *f = *state;
    struct knowledge known;

    contents(f, AT_FDCWD, "tests/data/capacity-format-1.json");
    *(char *)must(strstr(f->text, " 0.00138")) = '-';
    start_with(f, f->text);
    assert_false(capacity_get(f->store, STORED_DISK, &known));
}

TEST(a_damaged_file_is_set_aside)
{
    struct fixture *f = *state;
    struct knowledge known;

    start_with(f, "{\"format\": 1, \"devi");
    capacity_put(f->store, "disk", &learned);
    restart(f);
    assert_true(capacity_get(f->store, "disk", &known));
    assert_string_equal(contents(f, f->fd, "capacity.json.damaged"), "{\"format\": 1, \"devi");
}

TEST(a_torn_file_loses_nothing_even_twice)
{
    struct fixture *f = *state;

    start_having_saved(f);
    for (int i = 0; i < 2; i++) {
        start_with(f, i ? "" : "{\"format\": 1, \"devi");
        assert_true(knows(f, "disk"));
        restart(f);
    }
    assert_true(knows(f, "disk"));
}

TEST(a_full_disk_loses_nothing_that_was_stored)
{
    struct fixture *f = *state;

    start_having_saved(f);
    capacity_put(f->store, "later", &learned);
    restart_with_room_for(f, 40);
    assert_true(knows(f, "disk") && !knows(f, "later"));
    assert_int_equal(faccessat(f->fd, "capacity.json.new", F_OK, 0), -1);

    write_file(f, "capacity.json", "{");
    for (int i = 0; i < 2; i++) {
        restart_with_room_for(f, 0);
        assert_true(knows(f, "disk"));
    }
}

TEST(with_the_spare_damaged_too_it_learns_afresh)
{
    struct fixture *f = *state;

    write_file(f, "capacity.json.spare", "[");
    start_with(f, "{");
    assert_null(state_file_problem(f->store));
    start_having_saved(f);
    assert_true(knows(f, "disk"));
    assert_string_equal(contents(f, f->fd, "capacity.json.damaged"), "{");
}

TEST(deleting_the_file_is_enough_to_learn_afresh)
{
    struct fixture *f = *state;

    start_having_saved(f);
    unlinkat(f->fd, "capacity.json", 0);
    restart(f);
    assert_false(knows(f, "disk"));
}

TEST(a_later_format_is_left_alone)
{
    struct fixture *f = *state;

    start_with(f, "{\"format\": 2}");
    capacity_put(f->store, "disk", &learned);
    restart(f);
    assert_non_null(strstr(state_file_problem(f->store), "from a later ckptd"));
    assert_string_equal(contents(f, f->fd, "capacity.json"), "{\"format\": 2}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(format_1_opens_whole_and_outlasts_a_save, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(what_has_been_forgotten_is_dropped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(figures_that_no_disk_has_are_not_used, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_damaged_file_is_set_aside, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_torn_file_loses_nothing_even_twice, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_full_disk_loses_nothing_that_was_stored, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(with_the_spare_damaged_too_it_learns_afresh, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(deleting_the_file_is_enough_to_learn_afresh, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_later_format_is_left_alone, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
