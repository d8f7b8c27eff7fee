#include "record_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cleanup.h"
#include "fields.h"
#include "log.h"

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

struct search {
    const struct query *query;
    char *cluster; /* as JSON, or NULL */
    char **lines;  /* a ring of the latest matches */
    size_t count;
    bool has_ended;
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

/* The fields to match come first in each line, so only those that are returned need be parsed. */
static void consider(struct search *search, const char *line)
{
    const struct query *query = search->query;
    const char *rest = line, *label = ",\"cluster\":";
    uint64_t id, time;

    if (!take_number(&rest, "{\"id\":", &id) || !take_number(&rest, ",\"time_usec\":", &time) ||
        strncmp(rest, label, strlen(label)) != 0)
        return;
    search->has_ended = query->before_id && id == query->before_id;
    if (search->has_ended || time < query->since_usec || time > query->until_usec ||
        (search->cluster &&
         strncmp(rest + strlen(label), search->cluster, strlen(search->cluster)) != 0))
        return;

    char **slot = &search->lines[search->count++ % query->limit];
    free(*slot);
    *slot = must(strdup(line));
}

static int scan(struct search *search, FILE *opened)
{
    CLEANUP(close_file) FILE *file = opened;
    CLEANUP(free_memory) char *line = NULL;
    size_t room = 0;

    if (!file)
        return errno == ENOENT ? 0 : -errno;
    while (!search->has_ended && getline(&line, &room, file) > 0)
        consider(search, line);
    return ferror(file) ? -errno : 0;
}

int record_file_search(const char *directory, const struct query *query, const char *unsaved,
                       json_t *records, bool *has_more)
{
    CLEANUP(free_memory) char *path = path_of(directory, query->kind, false);
    CLEANUP(free_memory) char *old_path = path_of(directory, query->kind, true);
    json_auto_t *cluster = field_text(query->cluster);
    struct search search = {.query = query,
                            .cluster =
                                query->cluster ? must(json_dumps(cluster, JSON_ENCODE_ANY)) : NULL,
                            .lines = must(calloc(query->limit, sizeof(char *)))};

    int r = scan(&search, fopen(old_path, "re"));
    if (r == 0 && (r = scan(&search, fopen(path, "re"))) == 0 && unsaved)
        r = scan(&search, fmemopen((void *)unsaved, strlen(unsaved), "r"));

    /* If that record has been displaced, so have all before it. */
    bool is_gone = query->before_id && !search.has_ended;
    for (size_t i = 0; i < query->limit; i++) {
        char *line = search.lines[(search.count + i) % query->limit];
        if (line && !is_gone)
            json_array_append_new(records, json_loads(line, 0, NULL));
        free(line);
    }
    *has_more = !is_gone && search.count > query->limit;
    free(search.lines);
    free(search.cluster);
    return r;
}
