/* Gathers a checkpointer's situation for lease_answer(), and hands its demands to the drain. */
#pragma once

#include "protocol/pace.h"
#include "snapshot.h"

/* `*is_urgent` says whether it has begun to wait on the drain, so that a step is due soon. */
struct pace_lease answer_report(struct inventory *inventory, struct snapshot *snapshot,
                                struct cluster *cluster, const struct pace_report *report,
                                bool *is_urgent);
