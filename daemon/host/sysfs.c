#include "sysfs.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "log.h"

#define SECTOR_BYTES 512

struct sysfs_path {
    char text[96];
};

static struct sysfs_path path_of(dev_t device, const char *attribute)
{
    struct sysfs_path path;
    snprintf(path.text, sizeof(path.text), "/sys/dev/block/%u:%u%s", major(device), minor(device),
             attribute);
    return path;
}

int read_text_again(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return length < 0 ? -errno : 0;
}

int read_text(int directory_fd, const char *path, char *text, size_t size)
{
    CLEANUP(close_fd) int fd = openat(directory_fd, path, O_RDONLY | O_CLOEXEC);
    text[0] = '\0';
    return fd < 0 ? -errno : read_text_again(fd, text, size);
}

static dev_t device_in(int directory_fd, const char *path)
{
    char text[32], *rest;

    read_text(directory_fd, path, text, sizeof(text));
    unsigned major = (unsigned)strtoul(text, &rest, 10);
    return *rest == ':' ? makedev(major, (unsigned)strtoul(rest + 1, NULL, 10)) : 0;
}

dev_t disk_of(dev_t device)
{
    bool is_partition = access(path_of(device, "/partition").text, F_OK) == 0;

    return device_in(AT_FDCWD, path_of(device, is_partition ? "/../dev" : "/dev").text);
}

size_t disks_below(dev_t disk, dev_t *below, size_t room)
{
    CLEANUP(close_dir) DIR *slaves = opendir(path_of(disk, "/slaves").text);
    size_t count = 0;

    for (struct dirent *entry; slaves && count < room && (entry = readdir(slaves));) {
        CLEANUP(free_memory) char *path = format_message("%s/dev", entry->d_name);
        dev_t slave = entry->d_name[0] == '.' ? 0 : disk_of(device_in(dirfd(slaves), path));
        for (size_t i = 0; i < count; i++)
            slave = slave == below[i] ? 0 : slave;
        if (slave)
            below[count++] = slave;
    }
    return count;
}

dev_t disk_only_below(dev_t disk)
{
    dev_t below[2];
    return disks_below(disk, below, LENGTH(below)) == 1 ? below[0] : 0;
}

void disk_name(dev_t disk, char name[DISK_NAME_BYTES])
{
    char target[PATH_MAX] = "";

    if (readlink(path_of(disk, "").text, target, sizeof(target) - 1) > 0)
        snprintf(name, DISK_NAME_BYTES, "%s", basename(target));
    else
        snprintf(name, DISK_NAME_BYTES, "%u:%u", major(disk), minor(disk));
}

/* The size is part of it, since a volume's limits often change with that. */
char *disk_identity(dev_t disk)
{
    static const char *const sources[] = {
        "/wwid",   "/device/wwid",   "/dm/uuid",          "/md/uuid",
        "/serial", "/device/serial", "/loop/backing_file"};
    char text[256] = "", sectors[32];

    for (size_t i = 0; i < LENGTH(sources) && !text[0]; i++) {
        read_text(AT_FDCWD, path_of(disk, sources[i]).text, text, sizeof(text));
        text[strcspn(text, "\n")] = '\0';
    }
    if (!text[0])
        disk_name(disk, text);
    read_text(AT_FDCWD, path_of(disk, "/size").text, sectors, sizeof(sectors));
    return format_message("%s, %llu sectors", text, strtoull(sectors, NULL, 10));
}

/* Device-mapper and md keep theirs whatever the queue's switch says; they have no queue. */
bool disk_keeps_statistics(dev_t disk)
{
    char text[8];
    read_text(AT_FDCWD, path_of(disk, "/queue/iostats").text, text, sizeof(text));
    return text[0] != '0' || access(path_of(disk, "/mq").text, F_OK) < 0;
}

/*
 * The disk that NVMe's native multipath shows, such as nvme0n1, counts nothing on some kernels and
 * wrongly on others. Its hidden paths, such as nvme0c1n1, are ordinary disks on all of them.
 */
static void find_paths(dev_t disk, struct disk_statistics *statistics)
{
    char name[DISK_NAME_BYTES];
    glob_t found = {0};

    disk_name(disk, name);
    const char *namespace = strrchr(name, 'n');
    if (strncmp(name, "nvme", strlen("nvme")) != 0)
        return;
    snprintf(statistics->paths, sizeof(statistics->paths), "/sys/block/%.*sc[0-9]*%s/stat",
             (int)(namespace - name), name, namespace);
    if (glob(statistics->paths, GLOB_NOSORT, NULL, &found) != 0)
        statistics->paths[0] = '\0';
    globfree(&found);
}

int disk_statistics_open(dev_t disk, struct disk_statistics *statistics)
{
    *statistics =
        (struct disk_statistics){.fd = open(path_of(disk, "/stat").text, O_RDONLY | O_CLOEXEC)};
    if (statistics->fd < 0)
        return -errno;
    find_paths(disk, statistics);
    return 0;
}

/*
 * For reads and then for writes: requests, merges, sectors, milliseconds. Then those in flight, two
 * times, and the discards.
 */
#define FIELDS 12

static void add_fields(char *text, uint64_t field[FIELDS])
{
    for (size_t i = 0; i < FIELDS; i++)
        field[i] += strtoull(text, &text, 10);
}

/* Paths come and go, so they are looked for each time. */
static int read_fields(const struct disk_statistics *statistics, uint64_t field[FIELDS])
{
    char text[512];
    glob_t found = {0};

    if (!statistics->paths[0]) {
        int r = read_text_again(statistics->fd, text, sizeof(text));
        add_fields(text, field);
        return r;
    }

    int r = glob(statistics->paths, GLOB_NOSORT, NULL, &found) == 0 ? 0 : -ENODEV;
    for (size_t i = 0; r == 0 && i < found.gl_pathc; i++) {
        r = read_text(AT_FDCWD, found.gl_pathv[i], text, sizeof(text));
        add_fields(text, field);
    }
    globfree(&found);
    return r;
}

int disk_counters_read(const struct disk_statistics *statistics, struct disk_counters *counters)
{
    uint64_t field[FIELDS] = {0};

    int r = read_fields(statistics, field);
    if (r < 0)
        return r;
    *counters = (struct disk_counters){
        .reads = {field[0], field[2] * SECTOR_BYTES, field[3] * USEC_PER_MSEC},
        .writes = {field[4], field[6] * SECTOR_BYTES, field[7] * USEC_PER_MSEC},
        .traffic = work_scattered(field[0] + field[4], (field[2] + field[6]) * SECTOR_BYTES),
        .served = field[0] + field[4],
        .discards = field[11],
        .in_flight = (uint32_t)field[8],
    };
    return 0;
}

uint64_t number_after(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

uint64_t system_dirty_bytes(void)
{
    char text[2048];

    read_text(AT_FDCWD, "/proc/meminfo", text, sizeof(text));
    return number_after(text, "\nDirty:") * 1024;
}
