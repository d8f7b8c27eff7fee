#include <fcntl.h>
#include <ftw.h>

#include "daemon/host/directory.h"
#include "daemon/host/log.h"
#include "unit.h"

/* Each test runs in a fresh directory, with a directory "data" and a file "outside" beside it. */
struct fixture {
    char top[32];
    struct directory dir;
    int fd;
};

static uint64_t create(const char *path)
{
    struct stat st = {0};
    CLEANUP(close_fd) int fd = creat(path, 0600);
    assert_int_equal(fstat(fd, &st), 0);
    return st.st_ino;
}

static int try_open(const struct fixture *f, const char *path, uint64_t inode)
{
    uint64_t size;
    CLEANUP(close_fd) int fd = directory_open_file(&f->dir, f->fd, path, inode, &size);
    return fd < 0 ? fd : fcntl(fd, F_GETFL) & O_ACCMODE;
}

static int set_up(void **state)
{
    struct fixture *f = *state = must(malloc(sizeof(*f)));

    *f = (struct fixture){.top = "/tmp/ckptd-unit.XXXXXX", .dir.owner = (uid_t)-1};
    if (!mkdtemp(f->top) || chdir(f->top) < 0 || mkdir("data", 0700) < 0)
        return -1;
    f->dir.path = format_message("%s/data", f->top);
    return directory_resolve(&f->dir) < 0 || (f->fd = directory_open(&f->dir)) < 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    CLEANUP(free_memory) struct fixture *f = *state;

    close(f->fd);
    free(f->dir.path);
    return nftw(f->top, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TEST(a_file_of_the_clusters_opens_read_only)
{
    assert_int_equal(try_open(*state, "1", create("data/1")), O_RDONLY);
}

TEST(no_link_or_dot_dot_leads_outside)
{
    uint64_t inode = create("outside");

    assert_int_equal(symlink("../outside", "data/link") | symlink("..", "data/up"), 0);
    assert_int_equal(try_open(*state, "link", inode), -ENOENT);
    assert_int_equal(try_open(*state, "up/outside", inode), -ENOENT);
    assert_int_equal(try_open(*state, "../outside", inode), -ENOENT);
}

TEST(a_fifo_is_not_opened)
{
    struct stat st = {0};

    assert_int_equal(mkfifo("data/1", 0600), 0);
    assert_int_equal(stat("data/1", &st), 0);
    assert_int_equal(try_open(*state, "1", st.st_ino), -ENOENT);
}

TEST(another_file_or_another_users_is_not_opened)
{
    struct fixture *f = *state;
    uint64_t inode = create("data/1");

    assert_int_equal(try_open(f, "1", inode + 1), -ENOENT);
    f->dir.owner++;
    assert_int_equal(try_open(f, "1", inode), -ENOENT);
}

TEST(in_a_tablespace_only_postgresqls_directory_is_opened)
{
    struct fixture *f = *state;

    f->dir.is_tablespace = true;
    assert_int_equal(mkdir("data/PG_15_202209061", 0700), 0);
    assert_int_equal(try_open(f, "PG_15_202209061/1", create("data/PG_15_202209061/1")), O_RDONLY);
    assert_int_equal(try_open(f, "PG_VERSION", create("data/PG_VERSION")), -ENOENT);
}

TEST(a_replaced_directory_is_noticed)
{
    struct fixture *f = *state;

    assert_int_equal(rename("data", "old"), 0);
    assert_int_equal(mkdir("data", 0700), 0);
    assert_int_equal(directory_open(&f->dir), -ESTALE);
}

TEST(only_what_postgresql_never_syncs_counts_as_temporary)
{
    assert_true(is_temporary_file("base/5/t2_16386.1"));
    assert_true(is_temporary_file("base/pgsql_tmp/pgsql_tmp77.0"));
    assert_true(is_temporary_file("pg_replslot/a/xid-7-lsn-0-1000000.spill"));
    assert_false(is_temporary_file("base/5/16386_fsm"));
    assert_false(is_temporary_file("PG_15_202209061/5/16386.1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_postgresql_never_syncs_counts_as_temporary),
        cmocka_unit_test_setup_teardown(a_file_of_the_clusters_opens_read_only, set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_link_or_dot_dot_leads_outside, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_fifo_is_not_opened, set_up, tear_down),
        cmocka_unit_test_setup_teardown(another_file_or_another_users_is_not_opened, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(in_a_tablespace_only_postgresqls_directory_is_opened,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_replaced_directory_is_noticed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
