/* Whatever a history file holds, it can be searched, and a record that is added to it is found. */
#include <string.h>

#include "base/text.h"
#include "daemon/state/record_file.h"
#include "fixture.h"

#define RECORD "{\"id\":7,\"time_usec\":5,\"cluster\":\"fuzz\"}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_memory) char *path = format_message("%s/stalls.jsonl", scratch_directory());
    FILE *file = must(fopen(path, "we"));

    fwrite(data, 1, size, file);
    fclose(file);

    struct query query = {.kind = RECORD_STALL, .until_usec = UINT64_MAX, .limit = 3};
    json_auto_t *records = json_array(), *added = json_loads(RECORD, 0, NULL);
    struct bookmarks bookmarks = {0};
    bool has_more;
    int r = record_file_append(scratch_directory(), RECORD_STALL, RECORD "\n");
    assert(r == 0);
    r = record_file_search(scratch_directory(), &query, NULL, &bookmarks, records, &has_more);
    assert(r == 0 && json_array_size(records) <= query.limit);
    assert(json_equal(json_array_get(records, json_array_size(records) - 1), added));
    assert(!has_more || json_array_size(records) == query.limit);

    /* What is promised is on the next page. */
    if (has_more) {
        query.before_id = bookmarks.ring[0].id;
        json_array_clear(records);
        r = record_file_search(scratch_directory(), &query, NULL, &bookmarks, records, &has_more);
        assert(r == 0 && json_array_size(records) > 0);
    }
    return 0;
}
