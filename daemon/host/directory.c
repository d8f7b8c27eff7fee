#include "directory.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/relation_path.h"
#include "sysfs.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1

#define STRICTLY_BELOW (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV)

/* openat2 gives up with EAGAIN if anything on the machine is renamed while it follows "..". */
#define OPEN_ATTEMPTS 8

static int open_resolving(int directory_fd, const char *path, uint64_t flags, uint64_t resolve)
{
    struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = resolve};
    long fd = -1;

    errno = EAGAIN;
    for (int i = 0; i < OPEN_ATTEMPTS && fd < 0 && errno == EAGAIN; i++)
        fd = syscall(__NR_openat2, directory_fd, path, &how, sizeof(how));
    return fd < 0 ? -errno : (int)fd;
}

static int open_path(const struct directory *dir, struct stat *st)
{
    char root[32] = "/";
    if (dir->pid)
        snprintf(root, sizeof(root), "/proc/%d/root", dir->pid);
    CLEANUP(close_fd) int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return -errno;

    CLEANUP(close_fd)
    int fd = open_resolving(root_fd, dir->path, O_PATH | O_DIRECTORY,
                            RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    if (fd < 0)
        return fd;
    return fstat(fd, st) < 0 ? -errno : take_fd(&fd);
}

static const char *filesystem_name(const struct statfs *fs)
{
    switch (fs->f_type) {
    case EXT4_SUPER_MAGIC:
        return "ext4";
    case XFS_SUPER_MAGIC:
        return "XFS";
    case TMPFS_MAGIC:
        return "tmpfs";
    case NFS_SUPER_MAGIC:
        return "NFS";
    case ZFS_SUPER_MAGIC:
        return "ZFS";
    case BTRFS_SUPER_MAGIC:
        return "btrfs";
    case OVERLAYFS_SUPER_MAGIC:
        return "overlayfs";
    default:
        return NULL;
    }
}

int directory_resolve(struct directory *dir)
{
    struct stat st = {0};
    CLEANUP(close_fd) int fd = open_path(dir, &st);
    if (fd < 0)
        return fd;
    if (dir->owner != (uid_t)-1 && dir->owner != st.st_uid)
        return -EPERM;

    struct statfs fs = {0};
    fstatfs(fd, &fs);
    dir->owner = st.st_uid;
    dir->is_ext4 = fs.f_type == EXT4_SUPER_MAGIC;
    dir->is_xfs = fs.f_type == XFS_SUPER_MAGIC;
    dir->id = (struct file_id){st.st_dev, st.st_ino};
    dir->disk = disk_of(st.st_dev);
    dir->filesystem = filesystem_name(&fs);
    dir->unusable_filesystem =
        dir->disk ? NULL : (dir->filesystem ?: "a filesystem with no block device");
    return 0;
}

int directory_open(const struct directory *dir)
{
    struct stat st = {0};
    CLEANUP(close_fd) int fd = open_path(dir, &st);
    if (fd < 0)
        return fd;
    return st.st_dev == dir->id.device && st.st_ino == dir->id.inode ? take_fd(&fd) : -ESTALE;
}

bool directory_may_hold(const struct directory *dir, const char *path)
{
    return !dir->is_tablespace || fnmatch("PG_[0-9]*_[0-9]*", path, 0) == 0;
}

int directory_open_below(int dir_fd, const char *path)
{
    return open_resolving(dir_fd, path, O_RDONLY | O_DIRECTORY, STRICTLY_BELOW);
}

int directory_find_file(const struct directory *dir, int dir_fd, const char *path, uint64_t inode,
                        uint64_t *size)
{
    if (!directory_may_hold(dir, path))
        return -ENOENT;

    /* O_PATH opens nothing, so a FIFO or a device is looked at without being touched. */
    CLEANUP(close_fd) int handle = open_resolving(dir_fd, path, O_PATH, STRICTLY_BELOW);
    if (handle < 0)
        return handle == -ELOOP || handle == -EXDEV || handle == -ENOTDIR ? -ENOENT : handle;

    struct stat st;
    if (fstat(handle, &st) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode) || st.st_uid != dir->owner || (inode && st.st_ino != inode))
        return -ENOENT;
    *size = (uint64_t)st.st_size;
    return take_fd(&handle);
}

/* O_NONBLOCK, or whoever holds a lease on the file could keep us waiting. */
int directory_open_found(int handle)
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
    int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int directory_open_file(const struct directory *dir, int dir_fd, const char *path, uint64_t inode,
                        uint64_t *size)
{
    CLEANUP(close_fd) int handle = directory_find_file(dir, dir_fd, path, inode, size);
    return handle < 0 ? handle : directory_open_found(handle);
}

char *directory_path_in_cluster(const struct directory *dir, const char *path)
{
    return dir->is_tablespace ? format_message("pg_tblspc/%s/%s", basename(dir->path), path)
                              : format_message("%s%s", dir->is_wal ? "pg_wal/" : "", path);
}

bool directory_is_relation(const struct directory *dir, const char *path)
{
    CLEANUP(free_memory) char *whole = directory_path_in_cluster(dir, path);
    return is_relation_path(whole);
}

bool directory_is_spill(const struct directory *dir, const char *path)
{
    CLEANUP(free_memory) char *whole = directory_path_in_cluster(dir, path);
    return is_spill_path(whole);
}

bool is_temporary_file(const char *path)
{
    /* The last is a temporary table's: t, a backend's number, and the relation's. */
    static const char *const patterns[] = {"*pgsql_tmp*", "pg_stat_tmp/*", "pg_dynshmem/*",
                                           "pg_replslot/*.spill", "*/t[0-9]*_[0-9]*"};

    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (fnmatch(patterns[i], path, 0) == 0)
            return true;
    return false;
}

bool is_shortage(int error)
{
    return error == -ENOMEM || error == -EAGAIN || error == -EINTR || error == -EMFILE ||
           error == -ENFILE;
}
