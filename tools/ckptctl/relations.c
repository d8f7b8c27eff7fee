#include "relations.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "pg_owner.h"
#include "protocol/json.h"
#include "protocol/values.h"

/* A relation is known by its oid, or else by its file. The database of a shared one is zero. */
struct key {
    unsigned database, oid, tablespace, filenode;
};

static unsigned number_after(const char *text)
{
    return isdigit((unsigned char)*text) ? (unsigned)strtoul(text, NULL, 10) : 0;
}

/* Such as base/5/16384.1, or pg_tblspc/16390/PG_15_202209061/5/16384. */
static struct key key_of_path(const char *path)
{
    const char *file = strrchr(path, '/'), *database = file, *space = strstr(path, "pg_tblspc/");

    if (!file)
        return (struct key){0};
    while (database > path && database[-1] != '/')
        database--;
    if (!number_after(database))
        return (struct key){0};
    return (struct key){number_after(database), 0,
                        space ? number_after(space + strlen("pg_tblspc/")) : 0,
                        number_after(file + 1)};
}

static struct key key_of(const json_t *object)
{
    if (has(object, "relation_oid"))
        return (struct key){.database = (unsigned)number_at(object, "database_oid"),
                            .oid = (unsigned)number_at(object, "relation_oid")};
    return key_of_path(string_at(object, has(object, "path") ? "path" : "relation_path"));
}

static char *expression_for(struct key key)
{
    return key.oid ? format_message("%u::oid", key.oid)
                   : format_message("pg_filenode_relation(%u::oid, %u::oid)::oid", key.tablespace,
                                    key.filenode);
}

/* A query is one argument of psql's, so it can be only so long. */
#define MAX_NAMES 1000

static void name_in(int fd, const char *name, unsigned database, const json_t *objects)
{
    json_auto_t *wanted = json_object(); /* for each expression, the objects that it names */
    CLEANUP(free_memory) char *sql = NULL;
    size_t length, i;
    FILE *out = must(open_memstream(&sql, &length));
    json_t *each;

    fputs("SELECT json_object_agg(key, oid::regclass::text) FROM (VALUES ('', 0::oid)", out);
    for (i = json_array_size(objects); i-- > 0;) {
        struct key key = key_of(json_array_get(objects, i));
        if (key.database != database || !(key.oid | key.filenode))
            continue;
        CLEANUP(free_memory) char *expression = expression_for(key);
        if (!has(wanted, expression) && json_object_size(wanted) < MAX_NAMES) {
            json_object_set_new(wanted, expression, json_array());
            fprintf(out, ",('%zu',%s)", json_object_size(wanted) - 1, expression);
        }
        json_array_append(json_object_get(wanted, expression), json_array_get(objects, i));
    }
    fputs(") v (key, oid) JOIN pg_class USING (oid)", out);
    fclose(out);

    json_auto_t *names = json_object_size(wanted) ? pg_owner_query(fd, name, must(sql)) : NULL;
    const char *expression;
    json_t *named;
    size_t number = 0;

    json_object_foreach (wanted, expression, named) {
        CLEANUP(free_memory) char *key = format_message("%zu", number++);
        json_array_foreach (named, i, each)
            if (has(names, key))
                json_object_set_new(each, "relation",
                                    json_sprintf("%s in database %s", string_at(names, key), name));
    }
}

void relations_name(const json_t *cluster, const json_t *objects)
{
    const char *why, *oid;
    json_t *name;

    bool has_key = false;
    for (size_t i = 0; i < json_array_size(objects); i++)
        has_key |= key_of(json_array_get(objects, i)).database != 0;
    if (!has_key)
        return;

    CLEANUP(close_fd) int fd = pg_owner_open(cluster, &why);
    json_auto_t *databases =
        fd < 0 ? NULL
               : pg_owner_query(fd, "postgres",
                                "SELECT json_object_agg(oid, datname) FROM pg_database");

    json_object_foreach (databases, oid, name)
        if (json_is_string(name))
            name_in(fd, json_string_value(name), number_after(oid), objects);
}
