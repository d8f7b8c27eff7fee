/*
 * Reads numbers, sizes and times, for ckptd.ini and for ckptctl's options alike. A number has
 * digits and perhaps a decimal point. Blanks may follow it, and a unit may be in any letter case.
 * Each function returns a negative number for any other text, and leaves the range to its caller.
 */
#pragma once

/* It has no unit. */
double units_parse_number(const char *text);

/* Reads B, kB, MB or GB, to the nearest byte. As in postgresql.conf, a kB is 1024 bytes. */
double units_parse_bytes(const char *text);

/* Reads ms, s, min (or m), h or d, to the nearest microsecond. */
double units_parse_usec(const char *text);
