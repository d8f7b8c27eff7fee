#include "record_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"
#include "protocol/json.h"

/* Read at a time. A record has under a kilobyte, so a longer line than this is damage. */
#define BLOCK_BYTES 32768

static const struct {
    const char *name;
    off_t max_bytes;
} kinds[RECORD_KINDS] = {
    [RECORD_CHECKPOINT] = {"checkpoints", 4 << 20},
    [RECORD_STALL] = {"stalls", 2 << 20},
    [RECORD_POINT] = {"points", 16 << 20},
};

const char *record_kind_name(enum record_kind kind)
{
    return kinds[kind].name;
}

static char *path_of(const char *directory, enum record_kind kind, bool is_old)
{
    return format_message("%s/%s%s.jsonl", directory, kinds[kind].name, is_old ? ".old" : "");
}

/* Nothing is synced: that would commit the journal of what may be the database's filesystem. */
int record_file_append(const char *directory, enum record_kind kind, const char *lines)
{
    CLEANUP(free_memory) char *path = path_of(directory, kind, false);
    CLEANUP(free_memory) char *old_path = path_of(directory, kind, true);
    struct stat st;
    char last = '\n';

    if (mkdir(directory, 0700) < 0 && errno != EEXIST)
        return -errno;
    if (stat(path, &st) == 0 && st.st_size >= kinds[kind].max_bytes && rename(path, old_path) < 0)
        return -errno;

    CLEANUP(close_fd)
    int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &st) < 0 || (st.st_size > 0 && pread(fd, &last, 1, st.st_size - 1) < 0))
        return -errno;

    /* A crash may have left half a line. */
    if (dprintf(fd, "%s%s", last == '\n' ? "" : "\n", lines) >= 0)
        return 0;
    int r = -errno;
    return ftruncate(fd, st.st_size) < 0 ? -errno : r;
}

/* It runs from the latest line backwards, and so costs no more than the lines that it passes. */
struct search {
    const struct query *query;
    char *cluster;       /* as JSON, or NULL */
    uint64_t awaited_id; /* nothing matches until this has been passed; or zero */
    json_t *found;       /* the latest first */
    struct bookmark earliest;
    bool has_more;
};

static bool take_number(const char **text, const char *label, uint64_t *number)
{
    char *rest;

    if (strncmp(*text, label, strlen(label)) != 0)
        return false;
    *number = strtoull(*text + strlen(label), &rest, 10);
    *text = rest;
    return true;
}

/* An id that cannot be given as `before_id` would end the paging. */
static bool take_id(const char **text, uint64_t *id)
{
    return take_number(text, "{\"id\":", id) && *id >= 1 && *id <= INT64_MAX;
}

/* The fields to match come first in each line, so only those that match need be parsed. */
static void consider(struct search *search, const char *line, ino_t inode, off_t offset)
{
    const struct query *query = search->query;
    const char *rest = line, *label = ",\"cluster\":";
    uint64_t id, time;

    if (!take_id(&rest, &id) || !take_number(&rest, ",\"time_usec\":", &time) ||
        strncmp(rest, label, strlen(label)) != 0)
        return;
    if (search->awaited_id) {
        if (id == search->awaited_id)
            search->awaited_id = 0;
        return;
    }
    if (time < query->since_usec || time > query->until_usec ||
        (search->cluster &&
         strncmp(rest + strlen(label), search->cluster, strlen(search->cluster)) != 0))
        return;

    json_auto_t *record = json_loads(line, 0, NULL);
    if (!record)
        return;
    search->has_more = json_array_size(search->found) == query->limit;
    if (!search->has_more) {
        json_array_append(search->found, record);
        search->earliest = (struct bookmark){id, inode, offset};
    }
}

static ino_t inode_of(FILE *file)
{
    struct stat st;

    return fileno(file) >= 0 && fstat(fileno(file), &st) == 0 ? st.st_ino : 0;
}

/* Considers the lines before `end`. A crash can leave zeros, so they end a line too. */
static int scan(struct search *search, FILE *file, off_t end)
{
    CLEANUP(free_memory) char *block = must(malloc(BLOCK_BYTES + 1));
    ino_t inode = inode_of(file);

    while (end > 0 && !search->has_more) {
        off_t start = MAX(0, end - BLOCK_BYTES);
        if (fseeko(file, start, SEEK_SET) < 0)
            return -errno;
        size_t length = fread(block, 1, (size_t)(end - start), file);
        if (ferror(file))
            return -errno;

        /* The block's first line may begin in the one before, and is read again with that. */
        block[length] = '\0';
        end = start;
        for (size_t at = length; at-- > 0 && !search->has_more;)
            if (block[at] == '\n' || block[at] == '\0') {
                block[at] = '\0';
                end = start + (off_t)at;
                consider(search, block + at + 1, inode, end + 1);
            }
        if (start == 0 && !search->has_more) {
            consider(search, block, inode, 0);
            break;
        }
    }
    return 0;
}

static const struct bookmark *bookmark_for(const struct bookmarks *bookmarks, uint64_t id)
{
    for (size_t age = 1; age <= MIN(bookmarks->count, BOOKMARKS); age++) {
        const struct bookmark *bookmark = &bookmarks->ring[(bookmarks->count - age) % BOOKMARKS];
        if (bookmark->id == id)
            return bookmark;
    }
    return NULL;
}

/* The record must still be there, since a displaced file's inode is used again. */
static bool holds(FILE *file, const struct bookmark *bookmark)
{
    char head[32];
    const char *rest = head;
    uint64_t id;

    return file && inode_of(file) == bookmark->inode &&
           fseeko(file, bookmark->offset, SEEK_SET) == 0 && fgets(head, sizeof(head), file) &&
           take_id(&rest, &id) && id == bookmark->id;
}

/* The latest file is first, and one that does not exist is NULL. */
static int scan_files(struct search *search, FILE **files, size_t count,
                      const struct bookmark *bookmark)
{
    size_t next = 0;
    int r = 0;

    for (size_t i = 0; bookmark && search->awaited_id && i < count; i++)
        if (holds(files[i], bookmark)) {
            search->awaited_id = 0;
            r = scan(search, files[i], bookmark->offset);
            next = i + 1;
        }
    for (size_t i = next; r == 0 && i < count; i++)
        if (files[i])
            r = fseeko(files[i], 0, SEEK_END) < 0 ? -errno
                                                  : scan(search, files[i], ftello(files[i]));
    return r;
}

static int open_if_there(const char *directory, enum record_kind kind, bool is_old, FILE **file)
{
    CLEANUP(free_memory) char *path = path_of(directory, kind, is_old);

    *file = fopen(path, "re");
    return *file || errno == ENOENT ? 0 : -errno;
}

int record_file_search(const char *directory, const struct query *query, const char *unsaved,
                       struct bookmarks *bookmarks, json_t *records, bool *has_more)
{
    CLEANUP(close_file) FILE *current = NULL;
    CLEANUP(close_file) FILE *old = NULL;
    CLEANUP(close_file)
    FILE *pending = unsaved ? must(fmemopen((void *)unsaved, strlen(unsaved), "r")) : NULL;

    int r = open_if_there(directory, query->kind, false, &current);
    if (r < 0 || (r = open_if_there(directory, query->kind, true, &old)) < 0)
        return r;

    /* If the awaited record has been displaced, so have all before it, and nothing is found. */
    FILE *files[] = {pending, current, old};
    json_auto_t *cluster = field_text(query->cluster), *found = json_array();
    struct search search = {.query = query,
                            .cluster =
                                query->cluster ? must(json_dumps(cluster, JSON_ENCODE_ANY)) : NULL,
                            .awaited_id = query->before_id,
                            .found = found};
    r = scan_files(&search, files, LENGTH(files), bookmark_for(bookmarks, query->before_id));
    free(search.cluster);

    for (size_t i = json_array_size(found); i-- > 0;)
        json_array_append(records, json_array_get(found, i));
    *has_more = search.has_more;
    if (search.has_more)
        bookmarks->ring[bookmarks->count++ % BOOKMARKS] = search.earliest;
    return r;
}
