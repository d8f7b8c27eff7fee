#include "drop_ins.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"

/* Not alphasort: which file wins must not depend on the locale. */
static int in_byte_order(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static char *list(const char *directory, struct drop_ins *found)
{
    struct stat st;

    /* A link that leads nowhere is a mistake, so it does not count as no directory. */
    if (lstat(directory, &st) < 0 && (errno == ENOENT || errno == ENAMETOOLONG))
        return NULL;

    CLEANUP(close_dir) DIR *dir = opendir(directory);
    for (struct dirent *entry; dir && (errno = 0, entry = readdir(dir));) {
        /* Editors and dpkg mark their copies with a leading dot, or with another ending. */
        if (fnmatch("*.ini", entry->d_name, FNM_PERIOD) != 0)
            continue;
        if (found->count == MAX_DROP_INS)
            return format_message("%s: there are more than %d drop-in files; merge some", directory,
                                  MAX_DROP_INS);
        found->paths = grow(found->paths, found->count, sizeof(*found->paths));
        found->paths[found->count++] = format_message("%s/%s", directory, entry->d_name);
    }
    return errno ? format_message("%s: %s; make it a readable directory, or remove it", directory,
                                  strerror(errno))
                 : NULL;
}

char *drop_ins_find(const char *config_path, struct drop_ins *found)
{
    CLEANUP(free_memory) char *directory = format_message("%s.d", config_path);

    *found = (struct drop_ins){0};
    char *error = list(directory, found);
    if (found->paths)
        qsort(found->paths, found->count, sizeof(*found->paths), in_byte_order);
    return error;
}

void drop_ins_free(struct drop_ins *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->paths[i]);
    free(found->paths);
    *found = (struct drop_ins){0};
}
