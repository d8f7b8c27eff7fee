#include <sys/sysmacros.h>

#include "daemon/host/cgroup.h"
#include "unit.h"

TEST(a_value_comes_from_its_own_disks_line)
{
    const char *table = "18:0 rbps=1 wbps=2 riops=3 wiops=4\n"
                        "8:0 rbps=max wbps=max riops=70 wiops=300\n"
                        "8:16 rbps=max\n"
                        "8:160 wbps=1048576 wiops=9";

    assert_int_equal(cgroup_io_value(table, makedev(8, 0), "wiops"), 300);
    assert_int_equal(cgroup_io_value(table, makedev(8, 0), "wbps"), 0);
    assert_int_equal(cgroup_io_value(table, makedev(8, 16), "wbps"), 0);
    assert_int_equal(cgroup_io_value(table, makedev(8, 160), "wiops"), 9);
    assert_int_equal(cgroup_io_value(table, makedev(8, 1), "wiops"), 0);
    assert_int_equal(cgroup_io_value("", makedev(8, 0), "wiops"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_value_comes_from_its_own_disks_line)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
