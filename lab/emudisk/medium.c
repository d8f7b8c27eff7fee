#include "medium.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "model.h"

bool medium_init(struct medium *medium, uint64_t size_bytes)
{
    *medium = (struct medium){.size_bytes = size_bytes};
    medium->data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return medium->data != MAP_FAILED && bitset_init(&medium->used, size_bytes / DISK_BLOCK_BYTES);
}

void medium_free(struct medium *medium)
{
    bitset_free(&medium->used);
    munmap(medium->data, medium->size_bytes);
}

void medium_store(struct medium *medium, const char *buffer, uint64_t offset, uint64_t bytes)
{
    static const char zeros[DISK_BLOCK_BYTES];
    uint64_t end = howmany(offset + bytes, DISK_BLOCK_BYTES);

    memcpy(medium->data + offset, buffer, bytes);
    for (uint64_t block = offset / DISK_BLOCK_BYTES; block < end; block++)
        if (memcmp(medium->data + block * DISK_BLOCK_BYTES, zeros, sizeof(zeros)) != 0)
            bitset_add(&medium->used, block);
}

int medium_add_fault(struct medium *medium, const char *text)
{
    struct fault fault = {.is_write = strncmp(text, "writes ", 7) == 0};
    char *end;

    if (!fault.is_write && strncmp(text, "reads ", 6) != 0)
        return -EINVAL;
    fault.offset = strtoull(strchr(text, ' '), &end, 10);
    fault.bytes = strtoull(end, &end, 10);
    if (*end != '\0' || fault.bytes == 0 || fault.offset > medium->size_bytes ||
        fault.bytes > medium->size_bytes - fault.offset)
        return -EINVAL;
    if (medium->fault_count == MEDIUM_MAX_FAULTS)
        return -E2BIG;
    medium->faults[medium->fault_count++] = fault;
    return 0;
}

bool medium_fails(const struct medium *medium, bool is_write, uint64_t offset, uint64_t bytes)
{
    for (size_t i = 0; i < medium->fault_count; i++) {
        const struct fault *fault = &medium->faults[i];
        if (fault->is_write == is_write && offset < fault->offset + fault->bytes &&
            fault->offset < offset + bytes)
            return true;
    }
    return false;
}

static int write_used_blocks(const struct medium *medium, int fd)
{
    for (uint64_t first, end = 0; (first = bitset_next(&medium->used, end)) != BITSET_NONE;) {
        for (end = first; bitset_has(&medium->used, end);)
            end++;
        for (uint64_t at = first * DISK_BLOCK_BYTES; at < end * DISK_BLOCK_BYTES;) {
            ssize_t written = pwrite(fd, medium->data + at, end * DISK_BLOCK_BYTES - at, (off_t)at);
            if (written < 0)
                return -errno;
            at += (uint64_t)written;
        }
    }
    return 0;
}

int medium_save(const struct medium *medium, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int r = ftruncate(fd, (off_t)medium->size_bytes) < 0 ? -errno : write_used_blocks(medium, fd);
    close(fd);
    return r;
}
