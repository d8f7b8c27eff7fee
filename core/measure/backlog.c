#include "backlog.h"

#include <sys/param.h>

#define BUSY_SNAPSHOT_USEC   (245 * USEC_PER_MSEC)
#define IDLE_SNAPSHOT_USEC   (450 * USEC_PER_MSEC)
#define MAX_SNAPSHOT_SECONDS 0.5
#define SNAPSHOTS_PER_PASS   8

int file_id_compare(struct file_id a, struct file_id b)
{
    if (a.device != b.device)
        return a.device < b.device ? -1 : 1;
    return (a.inode > b.inode) - (a.inode < b.inode);
}

/* Each run of dirty blocks becomes one request. `chunk` is one of the file's. */
static struct work chunk_work(const struct dirty_file *file, const struct dirty_chunk *chunk)
{
    uint64_t runs = (uint64_t)__builtin_popcountll(chunk->blocks & ~(chunk->blocks << 1));
    uint64_t bytes = (uint64_t)__builtin_popcountll(chunk->blocks) * BLOCK_BYTES;
    uint64_t gap =
        chunk > file->chunks ? (chunk->index - chunk[-1].index) * CHUNK_BYTES - bytes : FAR_BYTES;

    if (runs > 0 && gap < FAR_BYTES)
        return (struct work){runs, bytes, runs, gap, 0};
    return work_scattered(runs, bytes);
}

static void leave_new_blocks(struct dirty_file *file)
{
    struct dirty_chunk *first = file->chunks, *last = first + file->chunk_count;

    for (struct dirty_chunk *end = first; first < last; first = end) {
        uint64_t new_blocks = 0;
        for (; end < last && end->index / FOLIO_CHUNKS == first->index / FOLIO_CHUNKS; end++)
            new_blocks |= end->new_blocks;
        for (struct dirty_chunk *each = first; new_blocks && each < end; each++) {
            file->left = work_add(file->left, chunk_work(file, each));
            each->blocks = 0;
        }
    }
}

static bool is_expiring(const struct backlog *backlog, const struct dirty_file *file)
{
    uint64_t age = file->is_temporary ? backlog->temporary_age_usec : backlog->expiring_age_usec;

    return age > 0 && file->age_usec >= age;
}

/* The greatest age that files with so much cost have all reached. */
static uint64_t age_of(const struct backlog *backlog, double cost)
{
    uint64_t age = 0;

    /* Bit by bit, from 36 minutes down to a quarter of a second. */
    for (uint64_t bit = UINT64_C(1) << 31; bit >= UINT64_C(1) << 18; bit /= 2) {
        double older = 0;
        for (size_t i = 0; i < backlog->file_count; i++)
            if (backlog->files[i]->drainable && backlog->files[i]->age_usec >= age + bit)
                older += work_cost(backlog->files[i]->work);
        age += older >= cost ? bit : 0;
    }
    return age;
}

void backlog_replace(struct backlog *backlog, struct dirty_file **files, size_t file_count)
{
    size_t chunks = 0;

    backlog->files = files;
    backlog->file_count = file_count;
    backlog->has_expiring_temporary = false;
    backlog->work = backlog->expiring = backlog->temporary = (struct work){0};

    for (size_t i = 0; i < file_count; i++) {
        struct dirty_file *file = files[i];
        file->work = file->left = (struct work){0};
        if (file->leaves_new_blocks)
            leave_new_blocks(file);
        for (size_t j = 0; j < file->chunk_count; j++)
            file->work = work_add(file->work, chunk_work(file, &file->chunks[j]));
        file->is_expiring = file->drainable && is_expiring(backlog, file);
        if (file->drainable && file->is_temporary) {
            backlog->temporary = work_add(backlog->temporary, file->work);
            backlog->has_expiring_temporary |= file->is_expiring;
            file->drainable = file->is_expiring;
        }
        if (file->is_expiring)
            backlog->expiring = work_add(backlog->expiring, file->work);
        if (file->drainable) {
            backlog->work = work_add(backlog->work, file->work);
            chunks += file->chunk_count;
        }
    }
    backlog->chunk_cost = chunks > 0 ? work_cost(backlog->work) / (double)chunks : 0;
    backlog->age_usec = chunks > 0 ? age_of(backlog, work_cost(backlog->work) / 3) : 0;
}

uint64_t backlog_expires_in_usec(const struct backlog *backlog, uint64_t expiry_usec)
{
    return expiry_usec == NO_DEADLINE ? NO_DEADLINE
                                      : expiry_usec - MIN(expiry_usec, backlog->age_usec);
}

uint64_t backlog_span_bytes(const struct backlog *backlog, double cost)
{
    if (backlog->chunk_cost == 0)
        return UINT64_MAX;
    return (uint64_t)fmin(fmax(1, cost / backlog->chunk_cost), UINT32_MAX) * CHUNK_BYTES;
}

static size_t first_file_from(const struct backlog *backlog, struct file_id id)
{
    size_t low = 0, high = backlog->file_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file_id_compare(backlog->files[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct dirty_file *find_file(const struct backlog *backlog, struct file_id id)
{
    size_t i = first_file_from(backlog, id);
    bool found = i < backlog->file_count && file_id_compare(backlog->files[i]->id, id) == 0;
    return found ? backlog->files[i] : NULL;
}

struct work backlog_of_file(const struct backlog *backlog, struct file_id id)
{
    const struct dirty_file *file = find_file(backlog, id);
    return file && file->drainable ? file->work : (struct work){0};
}

/* A snapshot costs as much as the backlog is large, and a large one changes slowly in proportion.
 */
uint64_t backlog_snapshot_usec(const struct backlog *backlog, enum demand demand, double drain_rate)
{
    const struct dirty_file *focus = find_file(backlog, backlog->cursor_file);
    struct work work = demand == DEMAND_NONE ? backlog->work
                       : focus               ? focus->work
                                             : (struct work){0};
    double seconds = fmin(MAX_SNAPSHOT_SECONDS, work_cost(work) / drain_rate / SNAPSHOTS_PER_PASS);
    uint64_t least = demand != DEMAND_NONE || backlog->takes_only_expiring ? FRESH_SNAPSHOT_USEC
                     : backlog->file_count > 0                             ? BUSY_SNAPSHOT_USEC
                                                                           : IDLE_SNAPSHOT_USEC;

    return MAX(least, (uint64_t)(seconds * (double)USEC_PER_SEC));
}

/* Chunks that were taken stay in the list, with no blocks. */
static size_t first_dirty_from(const struct dirty_file *file, uint32_t index)
{
    size_t low = 0, high = file->chunk_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file->chunks[middle].index < index)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < file->chunk_count && !file->chunks[low].blocks)
        low++;
    return low;
}

void backlog_focus(struct backlog *backlog, struct file_id id)
{
    const struct dirty_file *file = find_file(backlog, id);
    if (!file || !file->drainable || file->work.requests == 0)
        return;
    if (file_id_compare(backlog->cursor_file, id) != 0 ||
        first_dirty_from(file, backlog->cursor_chunk) == file->chunk_count) {
        backlog->cursor_file = id;
        backlog->cursor_chunk = 0;
    }
}

static struct dirty_range cut_range(struct dirty_file *file, size_t first, double cost,
                                    uint64_t bytes)
{
    struct dirty_range range = {.file = file, .chunks = &file->chunks[first]};

    for (size_t i = first; i < file->chunk_count && file->chunks[i].blocks; i++) {
        if (i > first && (work_cost(range.work) >= cost || range.work.bytes >= bytes))
            break;
        range.work = work_add(range.work, chunk_work(file, &file->chunks[i]));
        range.count++;
        file->chunks[i].blocks = 0;
    }
    file->work = work_subtract(file->work, range.work);
    return range;
}

bool backlog_take(struct backlog *backlog, double cost, uint64_t bytes, struct dirty_range *range)
{
    if (backlog->work.requests == 0)
        return false;

    /* The cursor's file comes up twice: what is ahead of the cursor, and last what is behind. */
    size_t start = first_file_from(backlog, backlog->cursor_file);
    for (size_t step = 0; step <= backlog->file_count; step++) {
        struct dirty_file *file = backlog->files[(start + step) % backlog->file_count];
        if (!file->drainable || file->work.requests == 0 ||
            (backlog->takes_only_expiring && !file->is_expiring))
            continue;

        bool resumes = step == 0 && file_id_compare(file->id, backlog->cursor_file) == 0;
        size_t first = first_dirty_from(file, resumes ? backlog->cursor_chunk : 0);
        if (first == file->chunk_count)
            continue;

        *range = cut_range(file, first, cost, bytes);
        backlog->work = work_subtract(backlog->work, range->work);
        if (file->is_expiring)
            backlog->expiring = work_subtract(backlog->expiring, range->work);
        backlog->cursor_file = file->id;
        backlog->cursor_chunk = range->chunks[range->count - 1].index + 1;
        return true;
    }
    return false;
}
