/*
 * A full history has some 150,000 records, and as a Jansson object each takes over 2 kB. But they
 * differ in little but their numbers. So a record keeps only those, and shares the rest, its form,
 * with all that are like it. Nothing is lost: it unpacks to the object that it was.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>

struct record {
    json_t *form; /* read it for all but numbers: in place of each, it has its index */
    union {
        json_int_t integer;
        double real;
    } numbers[];
};

/* Spoils `object`. `forms` is an object that starts empty, and collects those to be shared. */
struct record *record_pack(json_t *object, json_t *forms);
json_t *record_unpack(const struct record *record);

/* Zero if it is missing, or no number. */
double record_number(const struct record *record, const char *key);

/* A list, which owns its records or only selects from another. Start with zeros. */
struct records {
    struct record **at;
    size_t count;
};

void records_add(struct records *records, struct record *record);

/* A new array of the last `most`, unpacked. */
json_t *records_latest(const struct records *records, size_t most);

/* The first frees only the list, and the second its records too. */
void records_release(struct records *records);
void records_free(struct records *records);
