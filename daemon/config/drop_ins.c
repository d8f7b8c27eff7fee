#include "drop_ins.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

/* Editors and dpkg mark their copies with a leading dot, or with another ending. */
static int is_drop_in(const struct dirent *entry)
{
    return fnmatch("*.ini", entry->d_name, FNM_PERIOD) == 0;
}

/* Not alphasort: which file wins must not depend on the locale. */
static int in_byte_order(const struct dirent **left, const struct dirent **right)
{
    return strcmp((*left)->d_name, (*right)->d_name);
}

char *drop_ins_find(const char *config_path, struct drop_ins *found)
{
    CLEANUP(free_memory) char *directory = format_message("%s.d", config_path);
    CLEANUP(free_memory) struct dirent **entries = NULL;
    struct stat st;

    *found = (struct drop_ins){0};
    /* A link that leads nowhere is a mistake, so it does not count as no directory. */
    if (lstat(directory, &st) < 0 && (errno == ENOENT || errno == ENAMETOOLONG))
        return NULL;

    int count = scandir(directory, &entries, is_drop_in, in_byte_order);
    if (count < 0)
        return format_message("%s: %s; make it a readable directory, or remove it", directory,
                              strerror(errno));
    for (int i = 0; i < count; i++) {
        found->paths = grow(found->paths, found->count, sizeof(*found->paths));
        found->paths[found->count++] = format_message("%s/%s", directory, entries[i]->d_name);
        free(entries[i]);
    }
    return count > MAX_DROP_INS
               ? format_message("%s: there are more than %d drop-in files; merge some", directory,
                                MAX_DROP_INS)
               : NULL;
}

void drop_ins_free(struct drop_ins *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->paths[i]);
    free(found->paths);
    *found = (struct drop_ins){0};
}
