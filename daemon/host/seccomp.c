#include "seccomp.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define REFUSED SCMP_ACT_ERRNO(EPERM)

/* Where an offset takes two registers the flags come later, unless the call has them second. */
#if defined(SYS_arm_sync_file_range)
#define RANGE_CALL     SYS_arm_sync_file_range
#define FLAGS_ARGUMENT 1
#elif defined(SYS_sync_file_range2)
#define RANGE_CALL     SYS_sync_file_range2
#define FLAGS_ARGUMENT 1
#elif defined(__LP64__)
#define RANGE_CALL     SYS_sync_file_range
#define FLAGS_ARGUMENT 3
#elif defined(__i386__)
#define RANGE_CALL     SYS_sync_file_range
#define FLAGS_ARGUMENT 5
#else
#error "it is not known which argument of sync_file_range has the flags on this architecture"
#endif

/* Calls that the headers may not know yet. Every architecture has them in the same order. */
#define CALL_FCHMODAT2  (__NR_openat2 + 15)
#define CALL_SETXATTRAT (__NR_openat2 + 26)

/* libseccomp passes over those that an architecture lacks. */
static const int refused_calls[] = {
    /* A ring could make any of the others unseen. */
    SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
    /* What CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH allow, besides finding the clusters' files. */
    SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(pidfd_getfd),
    SCMP_SYS(open_by_handle_at),
    /* These work on a file that was opened read-only. */
    SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(fchmodat), CALL_FCHMODAT2, SCMP_SYS(setxattr),
    SCMP_SYS(lsetxattr), SCMP_SYS(fsetxattr), CALL_SETXATTRAT};

static int add_rules(scmp_filter_ctx filter, bool spares_ptrace)
{
    /* The rules know only our own numbering, so calls in another, such as i386's, all fail. */
    int r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, REFUSED);

    /* Bit by bit, since the upper half of the register is undefined. */
    for (uint32_t flag = 1; r == 0 && flag; flag <<= 1)
        if (flag != SYNC_FILE_RANGE_WRITE)
            r = seccomp_rule_add(filter, REFUSED, RANGE_CALL, 1,
                                 SCMP_CMP(FLAGS_ARGUMENT, SCMP_CMP_MASKED_EQ, flag, flag));
    for (size_t i = 0; r == 0 && i < LENGTH(refused_calls); i++)
        r = seccomp_rule_add(filter, REFUSED, refused_calls[i], 0);
    if (r == 0 && !spares_ptrace)
        r = seccomp_rule_add(filter, REFUSED, SCMP_SYS(ptrace), 0);
    return r;
}

int seccomp_confine(bool spares_ptrace)
{
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));

    int r = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    if (r == 0 && (r = add_rules(filter, spares_ptrace)) == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}
