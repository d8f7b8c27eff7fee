#include "knowledge.h"

#include <sys/param.h>

/* About the gap that a cache's elevator leaves between random writes. */
#define SCATTERED_GAP_BYTES 393216

bool knowledge_is_measured(const struct knowledge *known)
{
    return known->small_request_bytes > 0 || known->large_request_bytes > 0;
}

/* Only an elevator makes dense writes cheap, so only behind a cache are they corrected for. */
struct capacity knowledge_capacity(const struct knowledge *known)
{
    uint64_t gap = MAX(known->small_gap_bytes, known->has_cache ? SCATTERED_GAP_BYTES : 0);
    struct work small = {1, known->small_request_bytes, gap < FAR_BYTES, gap, 0};
    struct work large = work_scattered(1, known->large_request_bytes);

    return (struct capacity){
        .iops = small.bytes ? 1 / model_seconds(&known->model, small) : 0,
        .bytes_per_second =
            large.bytes ? (double)large.bytes / model_seconds(&known->model, large) : 0,
    };
}
