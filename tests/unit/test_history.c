#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "core/measure/sample.h"
#include "daemon/state/history.h"
#include "protocol/json.h"
#include "unit.h"

#define FILE_NAME     "history/stalls.jsonl"
#define OLD_FILE_NAME "history/stalls.old.jsonl"

struct fixture {
    char directory[32];
    int fd;
    sd_event *event;
    struct history *history;
    uint64_t added;
    json_t *found;
    bool has_more;
};

static void restart(struct fixture *f)
{
    assert_true(history_close(f->history, now_usec() + 60 * USEC_PER_SEC));
    assert_int_equal(history_open(f->event, f->directory, &f->history), 0);
}

static int set_up(void **state)
{
    struct fixture *f = *state = must(calloc(1, sizeof(*f)));

    snprintf(f->directory, sizeof(f->directory), "/tmp/ckptd-history.XXXXXX");
    f->fd = open(must(mkdtemp(f->directory)), O_PATH | O_CLOEXEC);
    return sd_event_new(&f->event) < 0 || history_open(f->event, f->directory, &f->history) < 0;
}

static int tear_down(void **state)
{
    CLEANUP(free_memory) struct fixture *f = *state;

    history_close(f->history, now_usec() + 60 * USEC_PER_SEC);
    sd_event_unref(f->event);
    json_decref(f->found);
    unlinkat(f->fd, FILE_NAME, 0);
    unlinkat(f->fd, OLD_FILE_NAME, 0);
    unlinkat(f->fd, "history", AT_REMOVEDIR);
    close(f->fd);
    return rmdir(f->directory);
}

/* Their times count up from 1, and each has about a kilobyte. */
static void add(struct fixture *f, const char *cluster, unsigned count)
{
    char padding[960] = "";

    memset(padding, 'x', sizeof(padding) - 1);
    while (count-- > 0)
        json_decref(history_add(f->history, RECORD_STALL, ++f->added, cluster,
                                OBJECT({"padding", field_text(padding)})));
}

static void on_answer(void *context, json_t *records, bool has_more, const char *error)
{
    struct fixture *f = context;

    assert_null(error);
    f->found = json_incref(records);
    f->has_more = has_more;
}

static size_t find(struct fixture *f, struct query query)
{
    query.kind = RECORD_STALL;
    query.until_usec = query.until_usec ?: UINT64_MAX;
    query.limit = query.limit ?: 10000;
    json_decref(f->found);
    f->found = NULL;
    history_inquire(f->history, &query, on_answer, f);
    while (!f->found)
        assert_true(sd_event_run(f->event, 60 * USEC_PER_SEC) > 0);
    return json_array_size(f->found);
}

static uint64_t found(const struct fixture *f, size_t index, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(json_array_get(f->found, index), key));
}

static off_t size_of(const struct fixture *f, const char *name)
{
    struct stat st;
    assert_int_equal(fstatat(f->fd, name, &st, 0), 0);
    return st.st_size;
}

TEST(records_outlast_a_restart_and_are_found_by_cluster_period_and_page)
{
    struct fixture *f = *state;

    add(f, "main", 5);
    add(f, "main \"2\"\n\xff", 3);
    restart(f);
    add(f, "main", 2);
    assert_int_equal(find(f, (struct query){.cluster = "main \"2\"\n\xff"}), 3);
    assert_int_equal(find(f, (struct query){.since_usec = 4, .until_usec = 9}), 6);
    assert_int_equal(find(f, (struct query){.cluster = "main", .limit = 4}), 4);
    assert_true(f->has_more && found(f, 0, "time_usec") == 4 && found(f, 3, "time_usec") == 10);
    assert_int_equal(find(f, (struct query){.cluster = "main", .before_id = found(f, 0, "id")}), 3);
    assert_false(f->has_more);
}

TEST(it_is_bounded_and_keeps_the_latest)
{
    struct fixture *f = *state;

    for (int i = 0; i < 70; i++) {
        add(f, "main", 100);
        find(f, (struct query){.limit = 1});
    }
    assert_between(size_of(f, FILE_NAME) + size_of(f, OLD_FILE_NAME), 2 << 20, (4 << 20) + 250000);
    size_t count = find(f, (struct query){0});
    assert_int_equal(found(f, 0, "time_usec"), f->added - count + 1);
    assert_int_equal(found(f, count - 1, "time_usec"), f->added);
}

TEST(a_torn_line_costs_only_itself)
{
    struct fixture *f = *state;

    add(f, "main", 3);
    restart(f);
    CLEANUP(close_fd) int fd = openat(f->fd, FILE_NAME, O_WRONLY | O_CLOEXEC);
    assert_int_equal(ftruncate(fd, size_of(f, FILE_NAME) - 100), 0);
    add(f, "main", 1);
    assert_int_equal(find(f, (struct query){0}), 3);
    assert_true(found(f, 1, "time_usec") == 2 && found(f, 2, "time_usec") == 4);
}

static void append_bytes(const struct fixture *f, const char *bytes, size_t length)
{
    CLEANUP(close_fd)
    int fd = openat(f->fd, FILE_NAME, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, bytes, length), length);
}

/* Each page but the last must be full, and together they must count down from `latest` to 1. */
static void assert_pages(struct fixture *f, uint64_t limit, uint64_t latest)
{
    for (uint64_t before_id = 0; latest > 0; before_id = found(f, 0, "id")) {
        size_t count = find(f, (struct query){.limit = limit, .before_id = before_id});
        assert_int_equal(count, MIN(limit, latest));
        while (count-- > 0)
            assert_int_equal(found(f, count, "time_usec"), latest--);
        assert_int_equal(f->has_more, latest > 0);
    }
}

TEST(no_damaged_line_takes_the_place_of_a_record)
{
    static const char *const lines[] = {
        "{\"id\":1,\"time_usec\":1,\"cluster\":\"main\",\"padd",
        "{\"id\":2,\"time_usec\":1,\"cluster\":\"main\",\"padding\":\"\xff\"}\n",
        "{\"id\":3,\"time_usec\":1,\"cluster\":\"main\"}}\n",
        "{\"id\":0,\"time_usec\":1,\"cluster\":\"main\"}\n",
        "{\"id\":-4,\"time_usec\":1,\"cluster\":\"main\"}\n",
        "\n\n{\"id\":5,\"time_usec\":1,\"cluster\":",
    };
    static char filler[200000];
    struct fixture *f = *state;

    add(f, "main", 1);
    restart(f);
    for (size_t i = 0; i < LENGTH(lines); i++) {
        append_bytes(f, lines[i], strlen(lines[i]));
        assert_pages(f, 1, f->added);
        add(f, "main", 1);
        restart(f);
    }
    for (int i = 0; i < 2; i++) {
        append_bytes(f, memset(filler, i ? 'x' : '\0', sizeof(filler)), sizeof(filler));
        add(f, "main", 1);
        restart(f);
    }
    for (uint64_t limit = 1; limit <= f->added + 1; limit++)
        assert_pages(f, limit, f->added);
}

TEST(pages_follow_the_order_of_storage_even_if_the_clock_was_set_back)
{
    static const char lines[] = "{\"id\":90,\"time_usec\":2,\"cluster\":\"main\"}\n"
                                "{\"id\":70,\"time_usec\":3,\"cluster\":\"main\"}\n"
                                "{\"id\":80,\"time_usec\":4,\"cluster\":\"main\"}\n";
    struct fixture *f = *state;

    add(f, "main", 1);
    restart(f);
    append_bytes(f, lines, strlen(lines));
    assert_int_equal(find(f, (struct query){.before_id = 70}), 2);
    assert_pages(f, 1, 4);
}

TEST(paging_ends_even_if_one_file_is_a_copy_of_the_other)
{
    static const char lines[] = "{\"id\":1,\"time_usec\":1,\"cluster\":\"main\"}\n"
                                "{\"id\":2,\"time_usec\":2,\"cluster\":\"main\"}\n";
    struct fixture *f = *state;

    assert_int_equal(mkdirat(f->fd, "history", 0700), 0);
    append_bytes(f, lines, strlen(lines));
    assert_int_equal(renameat(f->fd, FILE_NAME, f->fd, OLD_FILE_NAME), 0);
    append_bytes(f, lines, strlen(lines));
    find(f, (struct query){.limit = 1});
    for (int i = 0; i < 3; i++)
        assert_int_equal(find(f, (struct query){.limit = 1, .before_id = found(f, 0, "id")}), 1);
    assert_false(f->has_more);
}

static void add_until_rotated(struct fixture *f)
{
    for (off_t size = 0; size_of(f, FILE_NAME) >= size;) {
        size = size_of(f, FILE_NAME);
        add(f, "main", 100);
        find(f, (struct query){.before_id = 1});
    }
}

TEST(the_next_page_is_found_after_a_rotation_or_a_restart_until_it_is_displaced)
{
    struct fixture *f = *state;

    add(f, "main", 10);
    find(f, (struct query){.limit = 4});
    struct query next = {.before_id = found(f, 0, "id")};
    add_until_rotated(f);
    assert_int_equal(find(f, next), 6);
    assert_pages(f, 333, f->added);
    restart(f);
    assert_int_equal(find(f, next), 6);

    find(f, (struct query){.until_usec = 10, .limit = 4});
    add_until_rotated(f);
    assert_int_equal(find(f, next), 0);
    assert_false(f->has_more);
}

TEST(a_full_disk_loses_nothing_and_is_reported_until_there_is_room)
{
    struct fixture *f = *state;
    struct rlimit usual;

    add(f, "main", 3);
    restart(f);
    off_t size = size_of(f, FILE_NAME);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)size + 500, usual.rlim_max});
    add(f, "main", 2);
    size_t count = find(f, (struct query){0});
    assert_pages(f, 1, 5);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(count, 5);
    assert_int_equal(size_of(f, FILE_NAME), size);
    assert_non_null(strstr(history_problem(f->history), "cannot add to the history"));

    add(f, "main", 1);
    assert_int_equal(find(f, (struct query){0}), 6);
    assert_null(history_problem(f->history));
    restart(f);
    assert_int_equal(find(f, (struct query){0}), 6);
}

static void never(void *context, json_t *records, bool has_more, const char *error)
{
    fail();
}

TEST(an_inquiry_can_be_cancelled_while_it_runs_or_waits)
{
    struct fixture *f = *state;
    struct query query = {.kind = RECORD_STALL, .cluster = "main", .limit = 1};
    struct inquiry *running = history_inquire(f->history, &query, never, NULL);

    inquiry_cancel(history_inquire(f->history, &query, never, NULL));
    inquiry_cancel(running);
    assert_int_equal(find(f, query), 0);
}

#define WITH_ARCHIVE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ARCHIVE(records_outlast_a_restart_and_are_found_by_cluster_period_and_page),
        WITH_ARCHIVE(it_is_bounded_and_keeps_the_latest),
        WITH_ARCHIVE(a_torn_line_costs_only_itself),
        WITH_ARCHIVE(no_damaged_line_takes_the_place_of_a_record),
        WITH_ARCHIVE(pages_follow_the_order_of_storage_even_if_the_clock_was_set_back),
        WITH_ARCHIVE(paging_ends_even_if_one_file_is_a_copy_of_the_other),
        WITH_ARCHIVE(the_next_page_is_found_after_a_rotation_or_a_restart_until_it_is_displaced),
        WITH_ARCHIVE(a_full_disk_loses_nothing_and_is_reported_until_there_is_room),
        WITH_ARCHIVE(an_inquiry_can_be_cancelled_while_it_runs_or_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
