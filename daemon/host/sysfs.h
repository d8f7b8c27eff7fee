/* What /sys and /proc say about block devices and dirty memory. None of it touches a device. */
#pragma once

#include <sys/types.h>

#include "core/measure/sample.h"

#define DISK_NAME_BYTES 32

/* The whole disk, if `device` is a partition. Zero if it is no block device. */
dev_t disk_of(dev_t device);

/* The whole disks that it is directly made of, each once. Returns how many, up to `room`. */
size_t disks_below(dev_t disk, dev_t *below, size_t room);

/* The one disk that it is made of. Zero if there is none, or several. */
dev_t disk_only_below(dev_t disk);

void disk_name(dev_t disk, char name[DISK_NAME_BYTES]);
bool disk_keeps_statistics(dev_t disk);

struct disk_counters {
    struct tally reads, writes;
    struct tally cache_flushes; /* without probes, they count as writes */
    struct work traffic; /* the reads and writes; without probes, all taken to be scattered */
    uint64_t served;     /* their count once the kernel has merged neighbours */
    uint64_t discards;
    uint32_t in_flight; /* of any kind */
};

/* Returns a new string that stands for the same disk after a reboot, if /sys offers one. */
char *disk_identity(dev_t disk);

/* Where its counters are read. It may be copied, and whoever opened it closes `fd`. */
struct disk_statistics {
    int fd;
    char paths[2 * DISK_NAME_BYTES]; /* a pattern for the files to add up instead, or empty */
};

int disk_statistics_open(dev_t disk, struct disk_statistics *statistics);
int disk_counters_read(const struct disk_statistics *statistics, struct disk_counters *counters);

/* Of the whole machine. */
uint64_t system_dirty_bytes(void);

/* Reads the start of a small file as a string. */
int read_text(int directory_fd, const char *path, char *text, size_t size);
int read_text_again(int fd, char *text, size_t size);

/* Zero if the label is not in the text. */
uint64_t number_after(const char *text, const char *label);
