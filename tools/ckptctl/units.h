/* Figures for people. Each result lives until the end of the expression that made it. */
#pragma once

struct figure {
    char text[32];
};

/* In PostgreSQL's units, where a kB is 1024 bytes. */
struct figure as_bytes(double bytes);
struct figure as_duration(double usec);
