/* Every metric, and where in the status reply it comes from. */
#pragma once

#include <stddef.h>

enum metric_scope {
    OF_DAEMON,
    OF_CLUSTER,
    OF_CHECKPOINT, /* a cluster, but only while its checkpoint runs */
    OF_DEVICE
};

/* What the path leads to, and so which samples are made of it. */
enum metric_shape {
    SHAPE_NUMBER,    /* or a boolean */
    SHAPE_LENGTH,    /* an array: its length */
    SHAPE_IS,        /* a string: whether it is the first of `words` */
    SHAPE_STATE,     /* a string: for each of `words`, whether it is that */
    SHAPE_SIGNALS,   /* an object of such strings */
    SHAPE_INFO,      /* an object: 1, with its fields `words` as labels */
    SHAPE_NAMES,     /* an array of strings: 1 for each */
    SHAPE_BREAKDOWN, /* an array of objects: `field` of each, by `label` */
    SHAPE_CENSUS,    /* an array of objects: how many have each of `words` as `label` */
    SHAPE_HISTOGRAM  /* a meter */
};

struct metric {
    const char *name, *help; /* a counter's name ends in _total, and no other's does */
    const char *path; /* keys, with dots between; what ends in _usec is turned into seconds */
    enum metric_scope scope;
    enum metric_shape shape;
    const char *label, *field;
    const char *const *words;
};

/* The only one that is there without a reply. */
extern const struct metric up_metric;

extern const struct metric metrics[];
extern const size_t metric_count;
