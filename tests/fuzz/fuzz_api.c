/* Each line sent to ckptd.sock gets one of JSON, until one is too long or begins a stream. */
#include <jansson.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "fixture.h"

#define MAX_REQUEST_BYTES 4096

static size_t count_requests(const uint8_t *data, size_t size)
{
    size_t count = 0, length = 0;

    for (size_t i = 0; i < size && length < MAX_REQUEST_BYTES; i++) {
        count += length == 0;
        length = data[i] == '\n' ? 0 : length + 1;
    }
    return count;
}

static bool is_streaming(const char *text)
{
    return strstr(text, "{\"protocol\":1,\"event\":") || strstr(text, "{\"protocol\":1,\"trace\":");
}

/* The first byte says how much is sent at a time. */
static void converse(const uint8_t *data, size_t size, FILE *replies, char *const *text)
{
    CLEANUP(close_fd) int fd = fixture_connect("ckptd.sock", SOCK_STREAM);
    size_t piece = data[0] * 32U + 1;
    char buffer[4096];

    for (size_t sent = 1;;) {
        ssize_t count = sent < size ? send(fd, data + sent, MIN(piece, size - sent), MSG_NOSIGNAL)
                                    : shutdown(fd, SHUT_WR);
        sent += count > 0 ? (size_t)count : 0;
        fixture_settle();
        while ((count = recv(fd, buffer, sizeof(buffer), 0)) > 0)
            fwrite(buffer, 1, (size_t)count, replies);
        fflush(replies);
        if (count == 0 || errno != EAGAIN || is_streaming(*text))
            return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_memory) char *text = NULL;
    size_t length, count = 0;

    if (size == 0)
        return 0;
    FILE *replies = must(open_memstream(&text, &length));
    converse(data, size, replies, &text);
    fclose(replies);
    if (is_streaming(text))
        return 0;

    for (char *line = text, *end; *line; line = end + 1, count++) {
        end = strchr(line, '\n');
        assert(end);
        json_auto_t *reply = json_loadb(line, (size_t)(end - line), 0, NULL);
        assert(json_integer_value(json_object_get(reply, "protocol")) == 1);
        assert(json_object_size(reply) > 1);
        assert(!json_object_get(reply, "error") || json_object_size(reply) == 2);
    }
    assert(count == count_requests(data + 1, size - 1));
    return 0;
}
