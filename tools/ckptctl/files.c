#include <sys/param.h>

#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "relations.h"

#define DEFAULT_FILES 10
#define MAX_FILES     100

static const char *short_path(const json_t *cluster, const json_t *file)
{
    const char *directory = string_at(cluster, "data_directory"), *path = string_at(file, "path");
    size_t length = strlen(directory);

    return strncmp(path, directory, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

static void print_cluster(const json_t *cluster)
{
    const json_t *dirtiest = json_object_get(cluster, "dirtiest_files");
    const json_t *slowest = json_object_get(cluster, "slowest_files");
    json_t *file;
    size_t i;

    heading("Cluster %s, the most dirty data now", string_at(cluster, "name"));
    json_array_foreach (dirtiest, i, file)
        row(BYTES_AT(file, "dirty_bytes"), "%s%s%s", short_path(cluster, file),
            has(file, "relation") ? ", " : "", string_at(file, "relation"));
    if (json_array_size(dirtiest) == 0)
        row("", "nothing is dirty");

    putchar('\n');
    heading("Cluster %s, the slowest fsyncs of the last hour", string_at(cluster, "name"));
    json_array_foreach (slowest, i, file)
        row(DURATION_AT(file, "fsync_usec"), "%s%s%s, at %s", short_path(cluster, file),
            has(file, "relation") ? ", " : "", string_at(file, "relation"),
            as_clock(number_at(file, "time_usec")).text);
    if (json_array_size(slowest) == 0)
        row("", "none took as long as 1 ms");
    putchar('\n');
}

static int run(const struct options *options)
{
    json_t *request = request_about(options, "files"), *cluster;
    size_t i;

    json_object_set_new(request, "limit",
                        field_count(MIN(options->limit ?: DEFAULT_FILES, MAX_FILES)));
    json_auto_t *reply = ask(options, request);
    if (!reply)
        return EXIT_FAILURE;
    json_array_foreach (json_object_get(reply, "clusters"), i, cluster) {
        json_auto_t *files = json_copy(json_object_get(cluster, "dirtiest_files"));
        json_array_extend(files, json_object_get(cluster, "slowest_files"));
        relations_name(cluster, files);
    }
    if (options->json) {
        print_json(reply);
        return EXIT_SUCCESS;
    }
    json_array_foreach (json_object_get(reply, "clusters"), i, cluster)
        print_cluster(cluster);
    paragraph(
        "%s",
        i ? "Tables are named if you are root or the cluster's user, and that user may connect."
          : "No running cluster has been found.");
    return EXIT_SUCCESS;
}

const struct command files_command = {
    .name = "files",
    .summary = "the files with the most dirty data, and the slowest fsyncs",
    .details =
        "Lists each cluster's files with the most dirty data now, and those with the slowest "
        "fsyncs of the last hour: 10 of each, or up to 100. It needs the probes.",
    .example = "ckptctl files --cluster main --limit 25",
    .options = TAKES(OPTION_CLUSTER) | TAKES(OPTION_LIMIT),
    .run = run,
};
