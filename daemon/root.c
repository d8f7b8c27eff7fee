#include "root.h"

#include <stdlib.h>
#include <sys/param.h>

#include "checkpointer.h"
#include "clock.h"
#include "halts.h"

/* Every server has a few small files that are new, such as postmaster.pid. */
#define NEGLIGIBLE_BYTES (UINT64_C(1) << 20)

struct root *root_find(struct manager *m, struct file_id id)
{
    struct root *root;
    LIST_FOREACH (root, &m->roots, link)
        if (file_id_compare(root->place.id, id) == 0)
            return root;
    return NULL;
}

struct root *root_of_file(struct manager *m, const struct dirty_file *file)
{
    return root_find(m, (struct file_id){file->id.device, file->root_inode});
}

struct root *root_ref(struct root *root)
{
    root->references++;
    return root;
}

void root_unref(struct root *root)
{
    if (--root->references > 0)
        return;
    blind_free(&root->pass);
    free(root->blind.problem);
    free(root->place.path);
    free(root);
}

void root_mark_unknown(struct root *root)
{
    root->blind.unknown_since_usec = now_usec();
}

void root_mark_clean_before(struct root *root, uint64_t usec)
{
    if (root->blind.unknown_since_usec > usec)
        return;
    root->blind.unknown_since_usec = 0;
    root->blind.unmapped_bytes = 0;
}

void root_mark_swept(struct root *root, uint64_t usec, uint64_t new_bytes)
{
    root->blind.swept_usec = usec;
    if (new_bytes <= NEGLIGIBLE_BYTES)
        root_mark_clean_before(root, usec);
    else if (!root_needs_sweep(root))
        root->blind.unmapped_bytes = MIN(root->blind.unmapped_bytes, new_bytes);
}

bool root_needs_sweep(const struct root *root)
{
    return root->blind.unknown_since_usec > root->blind.swept_usec;
}

struct work root_unmapped(const struct root *root)
{
    uint64_t everything = root->device->manager->system_dirty_bytes;
    uint64_t bytes =
        MIN(root->blind.unmapped_bytes, everything - MIN(everything, root->dirty.bytes));

    return work_scattered(bytes / PAGE_BYTES, bytes);
}

bool root_is_drained(const struct root *root)
{
    return root->cluster && policy_is_in(root->cluster->policies, POLICY_ADAPTIVE) &&
           !checkpointer_writes_directly(&root->cluster->checkpointer) && !root->place.is_wal &&
           !root_is_halted(root);
}

bool root_is_left_alone(const struct root *root)
{
    return !root_is_drained(root) || root->device->controller.stands_aside ||
           !root_needs_sweep(root);
}
