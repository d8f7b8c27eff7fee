/* Any file is refused with a line number, or has a dump that reads back as the same settings. */
#include <string.h>

#include "fixture.h"

static char *dump_of(const void *text, size_t size, char **error)
{
    CLEANUP(close_file) FILE *in = must(fmemopen((void *)text, size, "r"));
    struct config config;
    char *dump = NULL;

    *error = config_parse(in, "x", &config);
    if (!*error) {
        FILE *out = must(open_memstream(&dump, &size));
        config_dump(&config, out);
        fclose(out);
        config_free(&config);
    }
    return dump;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_memory) char *error = NULL;
    CLEANUP(free_memory) char *dump = dump_of(data, size, &error);

    if (!dump) {
        assert(strncmp(error, "x:", 2) == 0 && strtol(error + 2, NULL, 10) > 0);
        return 0;
    }
    CLEANUP(free_memory) char *again = dump_of(dump, strlen(dump), &error);
    assert(again && strcmp(dump, again) == 0);
    return 0;
}
