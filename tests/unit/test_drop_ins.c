#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "daemon/config/config.h"
#include "unit.h"

static void put(const char *path, const char *text)
{
    CLEANUP(close_file) FILE *file = must(fopen(path, "we"));
    fputs(text, file);
}

static int enter_scratch(void **state)
{
    *state = format_message("%s/ckptd-test.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(*state) || chdir(*state) < 0)
        return -1;
    put("x.ini", "[daemon]\n");
    return mkdir("x.ini.d", 0700);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    return remove(path);
}

static int remove_scratch(void **state)
{
    CLEANUP(free_memory) char *scratch = *state;
    return chdir("/") < 0 ? -1 : nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* The effective settings as INI, or the error, must have `part` in them. */
static void assert_gives(const char *part)
{
    struct config config;
    size_t size;
    CLEANUP(free_memory) char *result = config_read("x.ini", &config);

    if (!result)
        result = config_check_directories(&config, "x.ini");
    if (!result) {
        CLEANUP(close_file) FILE *out = must(open_memstream(&result, &size));
        config_dump(&config, out);
    }
    config_free(&config);
    if (!strstr(result, part))
        fail_msg("\"%s\" is not in \"%s\"", part, result);
}

TEST(the_last_file_in_byte_order_wins)
{
    const char *names[] = {"10", "9", "Z", "a", "é"};

    put("x.ini", "[daemon]\nprobes = off\nstate_dir = /nowhere/state\n");
    for (size_t i = 0; i < LENGTH(names); i++) {
        CLEANUP(free_memory) char *path = format_message("x.ini.d/%s.ini", names[i]);
        CLEANUP(free_memory) char *text = format_message("[daemon]\nstate_dir = /s%zu\n", i);
        put(path, text);
        assert_gives(strchr(text, '\n'));
    }
    assert_gives("probes = off");
}

TEST(sections_of_one_cluster_merge_and_inherit_the_final_policy)
{
    put("x.ini", "[cluster a]\npace_fast_checkpoints = yes\n");
    put("x.ini.d/1.ini", "[cluster b]\ndata_directory = /proc\npolicy = write-ramp\n"
                         "[cluster a]\ndata_directory = /\n");
    put("x.ini.d/2.ini", "\xef\xbb\xbf[daemon]\r\npolicy = observe\r\n");
    assert_gives("\n[cluster a]\ndata_directory = /\npolicy = observe\n"
                 "pace_fast_checkpoints = yes\n"
                 "\n[cluster b]\ndata_directory = /proc\npolicy = write-ramp\n"
                 "pace_fast_checkpoints = auto\n");
}

TEST(backups_and_hidden_files_are_not_read)
{
    const char *names[] = {"a.ini~", "#a.ini#", ".a.ini",    ".a.ini.swp",
                           ".ini",   "README",  "a.ini.bak", "a.ini.dpkg-old"};

    for (size_t i = 0; i < LENGTH(names); i++) {
        CLEANUP(free_memory) char *path = format_message("x.ini.d/%s", names[i]);
        put(path, "nonsense\n");
    }
    assert_return_code(symlink("an editor's lock", "x.ini.d/.#a.ini"), errno);
    put("x.ini.d/empty.ini", "");
    assert_gives("policy = adaptive");
}

TEST(a_mistake_is_placed_in_its_own_file)
{
    const char *cases[][2] = {
        {"\n[daemon]\npolcy = observe\n", "x.ini.d/1.ini:3: unknown key"},
        {"policy = observe\n", "x.ini.d/1.ini:1: \"policy\" comes before any section"},
        {"[daemon]\nprobes = maybe\n", "x.ini.d/1.ini:2: probes must be"},
        {"[daemon]\nprobes = on\nprobes = on\n", "1.ini:3: probes is already set on line 2"},
        {"[cluster a]\n[cluster a]\n", "x.ini.d/1.ini:2: [cluster a] is already on line 1"},
        {"\n[cluster b]\n", "x.ini.d/1.ini:2: [cluster b] needs a data_directory"},
        {"[cluster a]\ndata_directory = /no/such\n", "x.ini.d/1.ini:2: data_directory \"/no/such"},
        {"[cluster b]\ndata_directory = /\n", "x.ini.d/1.ini:2: \"/\" is also the data_directory"},
        {"[daemon]\nstate_dir = /no/such\n", "x.ini.d/1.ini:2: state_dir \"/no/such\""},
    };

    put("x.ini", "[daemon]\nprobes = off\n\n[cluster a]\ndata_directory = /\n");
    put("x.ini.d/2.ini", "[daemon]\nprobes = auto\n");
    for (size_t i = 0; i < LENGTH(cases); i++) {
        put("x.ini.d/1.ini", cases[i][0]);
        assert_gives(cases[i][1]);
    }

    put("x.ini", "[cluster a]\n\ndata_directory = /no/such\n");
    put("x.ini.d/1.ini", "[cluster a]\npolicy = observe\n");
    assert_gives("x.ini:3: data_directory");
}

TEST(a_link_is_followed_and_what_is_no_file_is_refused)
{
    assert_return_code(symlink("../target", "x.ini.d/c.ini"), errno);
    assert_gives("x.ini.d/c.ini: No such file or directory");
    put("target", "[daemon]\npolicy = observe\n");
    assert_gives("policy = observe");

    assert_return_code(mkfifo("x.ini.d/b.ini", 0600), errno);
    assert_gives("x.ini.d/b.ini: not a regular file");
    assert_return_code(mkdir("x.ini.d/a.ini", 0700), errno);
    assert_gives("x.ini.d/a.ini: not a regular file");
}

TEST(the_directory_may_be_absent_but_not_something_else)
{
    assert_return_code(rmdir("x.ini.d"), errno);
    assert_gives("policy = adaptive");
    assert_return_code(symlink("target", "x.ini.d"), errno);
    assert_gives("x.ini.d: No such file or directory");
    put("target", "");
    assert_gives("x.ini.d: Not a directory");
}

TEST(the_limits_hold_across_files)
{
    for (int i = 0; i < MAX_DROP_INS; i++) {
        CLEANUP(free_memory) char *path = format_message("x.ini.d/%03d.ini", i);
        CLEANUP(free_memory) char *text = format_message("[cluster c%d]\n", i % MAX_CLUSTERS);
        put(path, text);
    }
    put("x.ini.d/255.ini", "[cluster c0]\n[cluster another]\n");
    assert_gives("x.ini.d/255.ini:2: at most 128 clusters");
    put("x.ini.d/256.ini", "");
    assert_gives("x.ini.d: there are more than 256 drop-in files");
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, remove_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(the_last_file_in_byte_order_wins),
        IN_SCRATCH(sections_of_one_cluster_merge_and_inherit_the_final_policy),
        IN_SCRATCH(backups_and_hidden_files_are_not_read),
        IN_SCRATCH(a_mistake_is_placed_in_its_own_file),
        IN_SCRATCH(a_link_is_followed_and_what_is_no_file_is_refused),
        IN_SCRATCH(the_directory_may_be_absent_but_not_something_else),
        IN_SCRATCH(the_limits_hold_across_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
