/* The exporter's listening socket. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* 127.0.0.1:PORT or [::1]:PORT. Names are refused, so that nothing is ever looked up. */
bool address_parse(const char *text, union address *address);

/* Returns a new string, in that form. */
char *address_as_text(const union address *address);

/* Returns the socket, or a negative errno. A port of zero becomes the one that the kernel chose. */
int address_listen(union address *address);
