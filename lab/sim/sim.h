/*
 * The simulator: core/ against a modelled disk, kernel and PostgreSQL, in virtual time. The load is
 * pgbench's unless it is changed: each transaction changes one random page, and commits.
 */
#pragma once

#include <stdio.h>

#include "core/policy/policy.h"

/* A time of zero means never. */
struct scenario {
    char disk[160], disk_later[160]; /* as for emudisk */
    uint64_t seed;
    uint64_t seconds, warmup_seconds, disk_changes_at;
    uint64_t request_usec; /* the host's own time for each request */

    uint64_t driver_depth; /* if set, no more show as in flight, as before Linux 6.10 */
    uint64_t wbt;          /* 1 if blk-wbt is on, with its target of 2 ms */
    uint64_t floor;        /* 1 if only WAL reaches the disk */

    uint64_t data_mb, file_mb, shared_buffers_mb, max_wal_mb;
    uint64_t checkpoint_seconds, completion_percent, expiry_seconds;
    uint64_t staggered;        /* 1 if the files expire at different times */
    uint64_t bgwriter_flushes; /* 0 for bgwriter_flush_after = 0 */
    uint64_t tps, read_percent;
    uint64_t pages_changed;         /* by each transaction */
    uint64_t hot_percent;           /* of changes go to a hundredth of the pages */
    uint64_t batch_at, batch_pages; /* one UPDATE of scattered rows */
    uint64_t load_at, load_mb;      /* a bulk load into new files */
    uint64_t load_mb_per_second;    /* while it does not wait for its WAL */
    uint64_t load_syncs;            /* 1 if it syncs its files by itself, as VACUUM FULL does */
    uint64_t explicit_checkpoint_at;
    uint64_t first_checkpoint_at; /* here zero means at once */
    uint64_t preload_seconds;     /* of the load, that the buffers have seen before the run */

    uint64_t neighbour_reads; /* that another process keeps in flight */
    uint64_t neighbour_scans; /* 1 if they are large and in sequence */
    uint64_t neighbour_at, neighbour_until;

    uint64_t policies; /* a set; empty for stock PostgreSQL */
    uint64_t module;   /* 1 if it is loaded */
    uint64_t max_rate, latency_target_usec;
    struct knowledge stored; /* from an earlier run */
    FILE *trace;
};

struct outcome {
    double late_share; /* later than 50 ms, or never run */
    double p99_ms, max_ms;
    unsigned checkpoints;
    double longest_checkpoint_seconds, longest_sync_seconds;
    double latest_share; /* the most of its budget that a checkpoint used */
    unsigned stalls;     /* how often a commit was late after a second with none */
    double drained_bytes_per_second, written_bytes_per_second;
    double deferred_share;    /* of the time after the warm-up, flushes were left to the drain */
    unsigned deferrals_ended; /* how often the daemon took that offer back */
    double load_seconds;
    uint64_t neighbour_reads;
    struct knowledge known;
    bool stands_aside;
};

/* 600 transactions a second on the array, for 130 s, with stock PostgreSQL. */
struct scenario scenario_default(void);

/* Sets a field from "tps=1100". False if there is no such field, or the value is not for it. */
bool scenario_set(struct scenario *scenario, const char *assignment);

/* Draws a disk, a load that it can carry, and the settings. */
struct scenario scenario_from_seed(uint64_t seed);

struct outcome sim_run(const struct scenario *scenario);
