#include "waits.h"

#include <string.h>

#include "base/clock.h"
#include "protocol/json.h"

/* An idle sampler reports every 5 s. */
#define SILENCE_USEC (12 * USEC_PER_SEC)

/* A dump's last reads are credited after it has gone. */
#define DUMPER_USEC (3 * USEC_PER_SEC)

/* No honest report is beyond this. */
#define MAX_REPORTED (UINT64_C(1) << 44)

static void note_party(struct party *kept, const struct waited_for *who, uint64_t usec)
{
    struct party party = {.weight = who->pid > 0 ? (double)usec : usec > 0,
                          .pid = who->pid > 0 ? (uint32_t)who->pid : 0,
                          .database = who->database,
                          .relation = who->relation,
                          .is_idle = who->is_idle,
                          .query_id = who->query_id};

    memcpy(party.name, who->name, sizeof(who->name));
    memcpy(party.type, who->type, sizeof(party.type) - 1);
    party_weigh(kept, &party);
}

/* It takes its own place, or else the oldest. */
static void note_dumper(struct waits *waits, pid_t pid)
{
    struct dumper *all = waits->dumpers, *slot = all;

    for (struct dumper *each = all; each < all + MAX_DUMPERS && slot->pid != pid; each++)
        if (each->pid == pid || each->listed_usec < slot->listed_usec)
            slot = each;
    *slot = (struct dumper){pid, waits->reported_usec};
}

bool waits_know_dumper(const struct waits *waits, pid_t pid)
{
    for (const struct dumper *each = waits->dumpers; each < waits->dumpers + MAX_DUMPERS; each++)
        if (pid && each->pid == pid)
            return now_usec() - each->listed_usec < DUMPER_USEC;
    return false;
}

bool waits_note(struct waits *waits, const struct waits_report *report)
{
    for (const struct wait_totals *t = report->totals; t < report->totals + WAIT_KINDS; t++)
        if ((t->session_usec | t->stuck_usec | t->longest_usec | t->sessions) >= MAX_REPORTED)
            return false;
    if (report->wal_lsn > INT64_MAX)
        return false;

    waits->reported_usec = now_usec();
    waits->wal_lsn = report->wal_lsn;
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        wait_totals_add(&waits->fresh[kind], &report->totals[kind]);
        wait_totals_add(&waits->all[kind], &report->totals[kind]);
    }
    note_party(&waits->holder, &report->holder, report->totals[WAITING_FOR_LOCK].stuck_usec);
    note_party(&waits->standby, &report->standby, report->totals[WAITING_FOR_STANDBY].stuck_usec);
    note_party(&waits->reader, &report->reader, report->totals[WAITING_FOR_READ].session_usec);
    for (size_t i = 0; i < MAX_DUMPERS && report->dumpers[i]; i++)
        note_dumper(waits, report->dumpers[i]);
    return true;
}

bool waits_are_sampled(const struct waits *waits)
{
    return waits->reported_usec && now_usec() - waits->reported_usec < SILENCE_USEC;
}

void waits_take(struct waits *waits, struct tick *tick)
{
    tick->is_sampled = waits_are_sampled(waits);
    memcpy(tick->waits, waits->fresh, sizeof(tick->waits));
    tick->parties[ROLE_HOLDER] = waits->holder;
    tick->parties[ROLE_STANDBY] = waits->standby;
    tick->parties[is_backup_tool(waits->reader.name) ? ROLE_BACKUP : ROLE_READER] = waits->reader;
    memset(waits->fresh, 0, sizeof(waits->fresh));
    waits->holder = waits->standby = waits->reader = (struct party){0};
}

json_t *waits_status(const struct waits *waits)
{
    if (!waits_are_sampled(waits))
        return json_null();

    json_t *kinds = json_array();
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        json_array_append_new(kinds,
                              OBJECT({"kind", field_text(wait_kind_name(kind))},
                                     {"session_usec", field_count(waits->all[kind].session_usec)},
                                     {"stuck_usec", field_count(waits->all[kind].stuck_usec)}));
    return kinds;
}
