#include "base/units.h"
#include "unit.h"

static void assert_reads(double (*parse)(const char *), const char *text, double expected)
{
    if (parse(text) != expected)
        fail_msg("\"%s\" reads as %.17g, not as %.17g", text, parse(text), expected);
}

TEST(sizes_are_in_powers_of_1024)
{
    assert_reads(units_parse_bytes, "8192B", 8192);
    assert_reads(units_parse_bytes, "8kB", 8192);
    assert_reads(units_parse_bytes, "64MB", 67108864);
    assert_reads(units_parse_bytes, "1024GB", 1099511627776);
}

TEST(times_run_from_milliseconds_to_days)
{
    assert_reads(units_parse_usec, "50ms", 50000);
    assert_reads(units_parse_usec, "2s", 2000000);
    assert_reads(units_parse_usec, "30min", 1800000000);
    assert_reads(units_parse_usec, "30m", 1800000000);
    assert_reads(units_parse_usec, "2h", 7200000000);
    assert_reads(units_parse_usec, "366d", 31622400000000);
}

TEST(blanks_and_letter_case_make_no_difference)
{
    assert_reads(units_parse_bytes, "64 mb", 67108864);
    assert_reads(units_parse_usec, "020\tMS", 20000);
}

TEST(only_a_size_or_a_time_is_rounded)
{
    assert_reads(units_parse_bytes, "0.7kB", 717);
    assert_reads(units_parse_usec, "1.001s", 1001000);
    assert_reads(units_parse_number, ".25", 0.25);
}

TEST(the_range_is_left_to_the_caller)
{
    assert_reads(units_parse_usec, "0s", 0);
    assert_true(units_parse_bytes("99999999999999999999GB") > 0x1p64);
}

TEST(what_could_be_misread_is_refused)
{
    const char *sizes[] = {"",     "64",      "MB",     "64M",    "64Mbit", "64MB/s",
                           "-1MB", "1,000kB", "1 0 kB", "0x10MB", "1s"};
    const char *times[] = {"",    "10",   ".s",   "1,5s",  "1.2.3s", "+1s",
                           " 1s", "1e3s", "infs", "1h30m", "1kB"};
    const char *numbers[] = {"", ".", "nan", "-0", "0,5", "1s"};

    for (size_t i = 0; i < LENGTH(sizes); i++)
        assert_reads(units_parse_bytes, sizes[i], -1);
    for (size_t i = 0; i < LENGTH(times); i++)
        assert_reads(units_parse_usec, times[i], -1);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        assert_reads(units_parse_number, numbers[i], -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_in_powers_of_1024),
        cmocka_unit_test(times_run_from_milliseconds_to_days),
        cmocka_unit_test(blanks_and_letter_case_make_no_difference),
        cmocka_unit_test(only_a_size_or_a_time_is_rounded),
        cmocka_unit_test(the_range_is_left_to_the_caller),
        cmocka_unit_test(what_could_be_misread_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
