#include "address.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

bool address_parse(const char *text, union address *address)
{
    CLEANUP(free_memory) char *host = must(strdup(text));
    char *colon = strrchr(host, ':');

    if (!colon || colon == host || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return false;
    unsigned long port = strtoul(colon + 1, NULL, 10);
    if (port > UINT16_MAX)
        return false;

    if (host[0] == '[' && colon[-1] == ']') {
        colon[-1] = '\0';
        address->v6 =
            (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
        return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
    }
    *colon = '\0';
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    return inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

char *address_as_text(const union address *address)
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET6)
        return format_message("[%s]:%u",
                              inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                              ntohs(address->v6.sin6_port));
    return format_message("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
                          ntohs(address->v4.sin_port));
}

int address_listen(union address *address)
{
    int family = address->any.sa_family, yes = 1;
    socklen_t length = family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
    CLEANUP(close_fd) int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) < 0 ||
        bind(fd, &address->any, length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address->any, &length) < 0)
        return -errno;
    return take_fd(&fd);
}
