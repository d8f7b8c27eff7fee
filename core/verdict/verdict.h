/* Says what caused a stall, who did, and how sure that is. */
#pragma once

#include "stall.h"

enum verdict {
    VERDICT_CHECKPOINT,
    VERDICT_FLUSHER,
    VERDICT_THROTTLING,
    VERDICT_OTHER_PROCESS,
    VERDICT_DEVICE,
    VERDICT_OVERLOAD,
    VERDICT_DRAIN,
    VERDICT_UNKNOWN,
    VERDICT_BULK_LOAD,
    VERDICT_BACKUP,
    VERDICT_READS,
    VERDICT_WAL_SEGMENT,
    VERDICT_LOCK,
    VERDICT_STANDBY,
    VERDICTS
};

enum confidence {
    CONFIDENCE_POSSIBLE,
    CONFIDENCE_LIKELY,
    CONFIDENCE_SURE
};

struct cause {
    enum verdict verdict;
    double share;     /* of the waiting; zero if there is no such cause */
    struct party who; /* all zeros if nobody can be named */
};

struct judgement {
    struct cause main, second;
    double writeback_share; /* of the checkpoint and the flusher, however small either is */
    enum confidence confidence;
};

struct judgement stall_judge(const struct stall *stall);
enum verdict stall_verdict(const struct stall *stall);

const char *verdict_name(enum verdict verdict);
const char *confidence_name(enum confidence confidence);
