#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/host/seccomp.h"
#include "daemon/host/writeback.h"
#include "unit.h"

/* Makes one call, and returns its errno or zero. */
typedef int attempt_function(long argument);

/* A filter is for life, so each attempt has a process of its own. */
static int outcome(bool confined, attempt_function *attempt, long argument)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        _exit(confined && seccomp_confine(false) < 0 ? UINT8_MAX : attempt(argument));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int sync_range(long flags)
{
    return sync_file_range(fileno(must(tmpfile())), 0, 8192, (unsigned)flags) < 0 ? errno : 0;
}

static void *run_sync_range(void *flags_then_result)
{
    *(long *)flags_then_result = sync_range(*(long *)flags_then_result);
    return NULL;
}

static int sync_range_in_thread(long flags)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, run_sync_range, &flags) != 0)
        return UINT8_MAX;
    pthread_join(thread, NULL);
    return (int)flags;
}

static int write_back(long offset)
{
    struct range range = {(uint64_t)offset, 2 * (uint64_t)offset};

    return -writeback_start(&(struct directory){.is_xfs = true}, fileno(must(tmpfile())), range,
                            &(struct writeback){0});
}

/* No call can do anything with these arguments. */
static int call(long number)
{
    return syscall(number, -1L, -1L, -1L, -1L, -1L, -1L) < 0 ? errno : 0;
}

TEST(each_wait_flag_is_refused_in_every_thread)
{
    for (long flags = 1; flags <= SYNC_FILE_RANGE_WRITE_AND_WAIT; flags++) {
        int expected = flags == SYNC_FILE_RANGE_WRITE ? 0 : EPERM;
        assert_int_equal(outcome(false, sync_range, flags), 0);
        assert_int_equal(outcome(true, sync_range, flags), expected);
        assert_int_equal(outcome(true, sync_range_in_thread, flags), expected);
    }
}

TEST(a_flag_that_linux_has_yet_to_define_is_refused)
{
    assert_int_equal(outcome(true, sync_range, SYNC_FILE_RANGE_WRITE | 1 << 30), EPERM);
}

TEST(no_other_argument_is_taken_for_the_flags)
{
    assert_int_equal(outcome(true, write_back, 0x7fffffff), 0);
}

TEST(other_processes_and_the_modes_of_files_are_out_of_reach)
{
    const long calls[] = {SYS_ptrace,
                          SYS_process_vm_readv,
                          SYS_process_vm_writev,
                          SYS_fchmod,
                          SYS_fchmodat,
                          SYS_pidfd_getfd,
                          SYS_setxattr,
                          SYS_lsetxattr,
                          SYS_fsetxattr,
                          SYS_io_uring_setup,
                          SYS_open_by_handle_at,
#ifdef __x86_64__
                          SYS_chmod,
                          452 /* fchmodat2 */,
                          463 /* setxattrat */,
                          __X32_SYSCALL_BIT | SYS_sync_file_range
#endif
    };

    for (size_t i = 0; i < LENGTH(calls); i++)
        if (outcome(true, call, calls[i]) != EPERM)
            fail_msg("system call %ld is not refused", calls[i]);
    assert_int_equal(outcome(true, call, SYS_fsync), EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wait_flag_is_refused_in_every_thread),
        cmocka_unit_test(a_flag_that_linux_has_yet_to_define_is_refused),
        cmocka_unit_test(no_other_argument_is_taken_for_the_flags),
        cmocka_unit_test(other_processes_and_the_modes_of_files_are_out_of_reach),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
