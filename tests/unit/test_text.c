#include "base/text.h"
#include "unit.h"

static void assert_becomes(char *result, const char *expected)
{
    assert_string_equal(result, expected);
    free(result);
}

TEST(well_formed_text_is_left_alone)
{
    assert_becomes(text_as_printable("/srv/données/数据 🐘"), "/srv/données/数据 🐘");
    assert_becomes(text_as_utf8("a\nb"), "a\nb");
}

TEST(malformed_bytes_are_spelled_out)
{
    assert_becomes(text_as_utf8("caf\xe9"), "caf\\xe9");
    assert_becomes(text_as_utf8("\xc0\xaf \xed\xa0\x80 \xe2\x82"),
                   "\\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
}

TEST(a_terminal_gets_nothing_to_act_on)
{
    assert_becomes(text_as_printable("\033[2J\n\xc2\x9b"), "\\x1b[2J\\x0a\\xc2\\x9b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(well_formed_text_is_left_alone),
        cmocka_unit_test(malformed_bytes_are_spelled_out),
        cmocka_unit_test(a_terminal_gets_nothing_to_act_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
