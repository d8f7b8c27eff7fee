#include <string.h>

#include "base/text.h"
#include "daemon/config/config.h"
#include "unit.h"

/* The effective settings as INI, or the error. */
static char *read_back(const char *text, size_t length)
{
    CLEANUP(close_file) FILE *in = must(fmemopen((void *)text, length, "r"));
    struct config config;
    char *result = config_parse(in, "x.ini", &config);
    size_t size;

    if (!result) {
        FILE *out = must(open_memstream(&result, &size));
        config_dump(&config, out);
        fclose(out);
        config_free(&config);
    }
    return result;
}

static void assert_gives(const char *text, const char *part)
{
    CLEANUP(free_memory) char *result = read_back(text, strlen(text));
    if (!strstr(result, part))
        fail_msg("\"%s\" gave \"%s\", without \"%s\"", text, result, part);
}

static const char clean[] = "[daemon]\n"
                            "runtime_dir = /run/ckptd\n"
                            "state_dir = /var/lib/ckptd\n"
                            "policy = observe\n"
                            "probes = auto\n"
                            "pace_fast_checkpoints = auto\n"
                            "max_rate = 64MB\n"
                            "commit_latency_target = 20ms\n"
                            "fsync_ratio = 0.5\n"
                            "fsync_ratio_threshold = 1s\n"
                            "fsync_pause = 3s\n"
                            "\n"
                            "[cluster main]\n"
                            "data_directory = \"/srv/pg #1 \"\"é\"\"\"\n"
                            "policy = fsync-ratio, write-ramp\n"
                            "pace_fast_checkpoints = yes\n";

TEST(a_dump_reads_back_as_itself)
{
    assert_gives(clean, clean);
    assert_gives("[daemon]\npolicy = observe\n[cluster a]\ndata_directory = /a\n",
                 "/a\npolicy = observe");
    assert_gives("[cluster ' a ']\ndata_directory = '/a\f'\n",
                 "[cluster a]\ndata_directory = \"/a\f\"");
}

TEST(a_file_as_people_save_it_reads_like_a_clean_one)
{
    assert_gives("\xef\xbb\xbf# mine\r\n"
                 "[ Cluster  main ] ; first\r\n"
                 "\tData_Directory='/srv/pg #1 \"é\"/'  # quoted\r\n"
                 "    pace_fast_checkpoints: ON\r"
                 "policy = Write-Ramp ,fsync-ratio\n"
                 "[DAEMON]\r\n"
                 "commit_latency_target = 20 MS\nfsync_ratio = .50\nfsync_pause = 3000ms\n"
                 "policy = Observe ; for now\r\n"
                 "max_rate = 65536 KB/s",
                 clean);
}

TEST(a_unit_is_read_as_meant_or_named_as_the_cause)
{
    const char *cases[][2] = {
        {"commit_latency_target = 50ms", "commit_latency_target = 50ms\n"},
        {"commit_latency_target = \"2 s\" # slow", "commit_latency_target = 2s\n"},
        {"commit_latency_target = 1.5s", "commit_latency_target = 1500ms\n"},
        {"commit_latency_target = 59999.999ms", "commit_latency_target = 59999.999ms\n"},
        {"commit_latency_target = 1min", "commit_latency_target = 60s\n"},
        {"commit_latency_target = 50m", "between 1ms and 60s, not \"50m\""},
        {"commit_latency_target = 1,5s", "a number of ms or s, such as 20ms, not \"1,5s\""},
        {"pace_fast_checkpoints = Off", "pace_fast_checkpoints = no\n"},
        {"max_rate = 1.5GB/s", "max_rate = 1536MB\n"},
        {"max_rate = 1024GB", "max_rate = 1024GB\n"},
        {"max_rate = 8193B", "max_rate = 8193B\n"},
        {"max_rate = 8191B", "between 8kB and 1024GB a second"},
        {"max_rate = '64 mb'", "max_rate = 64MB\n"},
        {"max_rate = 1,000kB", "a number of kB, MB or GB a second"},
        {"max_rate = 64Mbit/s", "a number of kB, MB or GB a second"},
        {"fsync_ratio = 0,5", "such as 0.5, not \"0,5\""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        CLEANUP(free_memory) char *text = format_message("[daemon]\r\n%s\r\n", cases[i][0]);
        assert_gives(text, cases[i][1]);
    }
}

TEST(each_mistake_is_refused_with_its_line_and_cause)
{
    const char *cases[][2] = {
        {"[daemon]\n\npolcy = observe\n",
         "x.ini:3: unknown key \"polcy\" in [daemon]; did you mean \"policy\"?"},
        {"[daemon]\nwarp_factor = 9\n", "x.ini:2: unknown key \"warp_factor\" in [daemon]; see"},
        {"[daemon]\npolicy = fast\n",
         "x.ini:2: policy must be observe, or one or more of adaptive,"},
        {"[daemon]\npolicy = observe, adaptive\n", "x.ini:2: policy must be"},
        {"[daemon]\npolicy = adaptive,\n", "x.ini:2: policy must be"},
        {"[daemon]\npace_fast_checkpoints = backups\n", "must be auto, yes or no"},
        {"[daemon]\nfsync_ratio = 2.5\n", "x.ini:2: fsync_ratio must be a number from 0 to 2"},
        {"[daemon]\nfsync_ratio = nan\n", "x.ini:2: fsync_ratio must be a number from 0 to 2"},
        {"[daemon]\nfsync_pause = 3\n", "x.ini:2: fsync_pause must be a number of ms or s"},
        {"[daemon]\ncommit_latency_target = 0ms\n", "must be between 1ms and 60s"},
        {"[daemon]\npolicy =\n", "x.ini:2: policy must be"},
        {"[daemon]\npolicy\n", "x.ini:2: expected \"key = value\""},
        {"policy = observe\n", "x.ini:1: \"policy\" comes before any section"},
        {"[demon]\n", "x.ini:1: unknown section [demon]"},
        {"[daemon\n", "x.ini:1: a section's line"},
        {"[cluster]\n", "x.ini:1: a cluster needs a name"},
        {"\n[cluster a]\n[daemon]\n", "x.ini:2: [cluster a] needs a data_directory"},
        {"[cluster a]\n[cluster a]\n", "x.ini:2: [cluster a] is already on line 1"},
        {"[cluster a]\nprobes = off\n", "x.ini:2: probes belongs in [daemon]"},
        {"[cluster a]\ndata_directory = data\n", "x.ini:2: data_directory must be an absolute"},
        {"[cluster a]\ndata_directory = \"/a\n", "x.ini:2: the closing quote is missing"},
        {"[daemon]\nprobes = on\nprobes = off\n", "x.ini:3: probes is already set on line 2"},
        {"[daemon]\nmax_rate = 64\n", "x.ini:2: max_rate must be none, or a number"},
        {"[daemon]\nmax_rate = -1MB\n", "x.ini:2: max_rate must be none, or a number"},
        {"[daemon]\nmax_rate = 99999999999999999999GB\n", "x.ini:2: max_rate must be between"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_gives(cases[i][0], cases[i][1]);
}

TEST(long_values_are_kept_whole_or_refused)
{
    CLEANUP(free_memory) char *path = format_message("/%03000d", 7);
    CLEANUP(free_memory) char *fits = format_message("[cluster a]\ndata_directory = %s\n", path);
    CLEANUP(free_memory) char *socket = format_message("[daemon]\nruntime_dir = %s\n", path);
    CLEANUP(free_memory) char *endless = format_message("[daemon]\n# %020000d\n", 7);

    assert_gives(fits, path);
    assert_gives(socket, "x.ini:2: runtime_dir must be a path of at most 96 bytes");
    assert_gives(endless, "x.ini:2: the line is longer than");
}

TEST(the_limits_of_inih_do_not_show)
{
    CLEANUP(free_memory) char *name = format_message("[cluster %063d]", 7);
    CLEANUP(free_memory) char *named = format_message("%s\ndata_directory = /a\n", name);
    CLEANUP(free_memory) char *indented = format_message("[daemon]\n%300sprobes = off\n", "");

    assert_gives(named, name);
    assert_gives(indented, "probes = off");
    assert_gives("[daemon]\npolicy = observe\n  probes = off\n", "observe\nprobes = off");
    assert_gives("[cluster a]\ndata_directory = '/a ;b=c' ; d\n", "= \"/a ;b=c\"\n");
    assert_gives("[daemon]\n\xef\xbb\xbf\f[cluster a]\n", "x.ini:2: [cluster a] needs a");
    assert_gives("[daemon]\nnonsense\npolcy = observe\n", "x.ini:2: expected");

    /* No part of a long line is lost, or is taken for a line of its own. */
    for (int length = 170; length < 210; length++) {
        CLEANUP(free_memory) char *path = format_message("= /%0*d\n", length, 7);
        CLEANUP(free_memory)
        char *text = format_message("#%0*d\n[cluster a]\ndata_directory %s", length, 7, path);
        assert_gives(text, path);
    }
}

TEST(each_limit_is_where_the_manual_says)
{
    const struct {
        const char *before, *after;
        int most;
        const char *refusal;
    } limits[] = {
        {"#", "\r\n", 8189, "x.ini:1: the line is longer than 8190 bytes"},
        {"[daemon]\nstate_dir = /", "", 4094, "x.ini:2: state_dir must be a path of at most 4095"},
        {"[cluster ", "]\ndata_directory = /a", 63, "x.ini:1: a cluster's name has at most 63"},
    };
    for (size_t i = 0; i < LENGTH(limits); i++)
        for (int excess = 0; excess <= 1; excess++) {
            CLEANUP(free_memory)
            char *text = format_message("%s%0*d%s", limits[i].before, limits[i].most + excess, 7,
                                        limits[i].after);
            assert_gives(text, excess ? limits[i].refusal : "policy = adaptive");
        }
}

TEST(utf16_is_named_as_the_cause)
{
    CLEANUP(free_memory) char *result = read_back("\xff\xfe[\0d\0", 6);
    assert_non_null(strstr(result, "UTF-16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dump_reads_back_as_itself),
        cmocka_unit_test(a_file_as_people_save_it_reads_like_a_clean_one),
        cmocka_unit_test(a_unit_is_read_as_meant_or_named_as_the_cause),
        cmocka_unit_test(each_mistake_is_refused_with_its_line_and_cause),
        cmocka_unit_test(long_values_are_kept_whole_or_refused),
        cmocka_unit_test(the_limits_of_inih_do_not_show),
        cmocka_unit_test(each_limit_is_where_the_manual_says),
        cmocka_unit_test(utf16_is_named_as_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
