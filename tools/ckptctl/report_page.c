#include "report_page.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/values.h"
#include "report_answers.h"
#include "report_charts.h"
#include "report_html.h"
#include "verdicts.h"

/* More would not be read, and --json has them all. */
#define MOST_STRETCHES   13
#define MOST_STALLS      20
#define MOST_CHECKPOINTS 40

/* What fits side by side. */
#define TABLE_STRETCHES 5
#define PHONE_STRETCHES 2

/* For narrow screens, which seldom show a scroll bar. */
#define SWIPE_HINT "<p class='note swipe'>The table goes on to the right.</p>"

struct measure {
    const char *title, *key;
    formatter *format;
};

static void print_cell(const json_t *record, const struct measure *measure)
{
    html_element(has(record, measure->key) ? "td" : "td class='note'", "%s",
                 SHOWN(record, measure->key, measure->format));
}

static void print_stretches(const struct records *stretches, size_t first, size_t end,
                            bool was_overloaded)
{
    static const struct measure rows[] = {
        {"Time observed", "observed_usec", as_duration},
        {"Flushes a second", "flushes_per_second", as_rate},
        {"Time in slow WAL flushes", "slow_share", as_percent},
        {"Stalls an hour", "stalls_per_hour", as_rate},
        {"Typical p99", "typical_p99_usec", as_latency},
        {"Worst p99", "worst_p99_usec", as_latency},
        {"Mean backlog", "mean_dirty_bytes", as_bytes},
        {"Peak backlog", "peak_dirty_bytes", as_bytes},
        {"Written out by ckptd", "drained_bytes", as_bytes},
        {"Checkpoints", "checkpoints", as_count},
        {"Mean write time", "mean_write_usec", as_duration},
        {"Mean sync time", "mean_sync_usec", as_duration},
        {"Mean total time", "mean_total_usec", as_duration},
        {"Mean delay added", "mean_delay_usec", as_duration},
    };

    if (end - first > PHONE_STRETCHES)
        puts(SWIPE_HINT);
    puts("<div class='scroll'><table><thead><tr><td></td>");
    for (size_t i = first; i < end; i++) {
        json_auto_t *stretch = record_unpack(stretches->at[i]);
        fputs("<th scope='col'>", stdout);
        html_text("%zu. %s", i + 1, string_at(stretch, "policy"));
        html_element("small", "%s", is_true(stretch, "attached") ? "with module" : "no module");
        html_element("small", "%.11s", SHOWN(stretch, "start_usec", as_time) + strlen("2000-"));
        puts("</th>");
    }
    puts("</tr></thead><tbody>");
    for (size_t row = 0; row < LENGTH(rows); row++) {
        printf("<tr><th scope='row'>%s</th>", rows[row].title);
        for (size_t i = first; i < end; i++) {
            json_auto_t *stretch = record_unpack(stretches->at[i]);
            print_cell(stretch, &rows[row]);
        }
        puts("</tr>");
    }
    if (was_overloaded) {
        fputs("<tr><th scope='row'>Time overloaded<small>and its IOPS</small></th>", stdout);
        for (size_t i = first; i < end; i++) {
            json_auto_t *stretch = record_unpack(stretches->at[i]);
            if (number_at(stretch, "overloaded_usec") == 0)
                puts("<td>none</td>");
            else
                printf("<td>%s<small>demand %s</small><small>capacity %s</small></td>\n",
                       DURATION_AT(stretch, "overloaded_usec"),
                       SHOWN(stretch, "demand_iops", as_count),
                       SHOWN(stretch, "capacity_iops", as_count));
        }
        puts("</tr>");
    }
    puts("</tbody></table></div>");
}

static void print_comparison(const struct report_cluster *cluster)
{
    const struct records *stretches = &cluster->stretches;
    size_t count = stretches->count, first = count - MIN(count, MOST_STRETCHES);

    if (count == 0)
        return;
    html_element("h3", "%s", count > 1 ? "Before and after" : "The period in figures");
    if (first > 0)
        HTML_NOTE("These are the latest %d of %zu stretches.", MOST_STRETCHES, count);

    /* Each table repeats the last column of the one before, so every change has both its sides. */
    do {
        print_stretches(stretches, first, MIN(first + TABLE_STRETCHES, count),
                        number_at(cluster->total, "overloaded_usec") > 0);
        first += TABLE_STRETCHES - 1;
    } while (first + 1 < count);
    HTML_NOTE("%s Idle time is left out. A p99 is of ten seconds, and the typical one is their "
              "median. A checkpoint counts where it ended, and its times need the module.",
              count > 1 ? "A comparison is fair only if the load was alike: see the flushes of WAL "
                          "a second, which stalls lower too."
                        : "The policy did not change, so there is nothing to compare.");
}

static void print_stall(const json_t *stall)
{
    CLEANUP(free_memory) char *title = verdict_title(stall);
    CLEANUP(free_memory) char *who = verdict_who(stall);
    CLEANUP(free_memory) char *waits = verdict_waits(stall);
    CLEANUP(free_memory) char *evidence = verdict_evidence(stall);

    fputs("<li>", stdout);
    html_element("p", "%s, for %s%s: %s", SHOWN(stall, "start_usec", as_time),
                 SHOWN(stall, "duration_usec", as_duration),
                 is_true(stall, "running") ? " so far" : "", title);
    if (has(stall, "also")) {
        CLEANUP(free_memory) char *second = verdict_title(json_object_get(stall, "also"));
        html_element("p", "Mixed with %s.", second);
    }
    HTML_NOTE("Policy %s. %s%s%s%s%s%s", string_at(stall, "policy"),
              has(stall, "confidence") ? "The verdict is " : "", string_at(stall, "confidence"),
              has(stall, "confidence") ? ". " : "", who, waits, evidence);
    puts("</li>");
}

static double waiting_in(const struct record *stall)
{
    return record_number(stall, stall_waited_key(stall->form));
}

/* In the order of time. Of two that waited alike, the later counts as the worse. */
static void print_worst_stalls(const struct records *stalls)
{
    size_t worst[MOST_STALLS + 1], count = 0;

    for (size_t i = 0; i < stalls->count; i++) {
        worst[count++] = i;
        if (count <= MOST_STALLS)
            continue;
        size_t mildest = 0;
        for (size_t j = 1; j < count; j++)
            if (waiting_in(stalls->at[worst[j]]) < waiting_in(stalls->at[worst[mildest]]))
                mildest = j;
        memmove(&worst[mildest], &worst[mildest + 1], (--count - mildest) * sizeof(worst[0]));
    }
    for (size_t i = 0; i < count; i++) {
        json_auto_t *stall = record_unpack(stalls->at[worst[i]]);
        print_stall(stall);
    }
}

/* The latest one's, since that depends on what was on. */
static const char *remedy_for(const struct records *stalls, const char *verdict)
{
    size_t i = stalls->count - 1;

    while (i > 0 && !is(stalls->at[i]->form, "verdict", verdict))
        i--;
    return verdict_remedy(stalls->at[i]->form, stalls->at[i]->form);
}

static void print_stalls(const struct report_cluster *cluster)
{
    const struct records *stalls = &cluster->stalls;
    json_t *each;
    size_t i;

    if (stalls->count == 0)
        return;
    puts("<h3>Causes of stalls, and remedies</h3><ul>");
    json_array_foreach (cluster->verdicts, i, each) {
        CLEANUP(free_memory) char *title = verdict_title(each);
        fputs("<li>", stdout);
        html_element("b", "%.0f stall%s, %s of waiting: %s", number_at(each, "count"),
                     plural(number_at(each, "count")), DURATION_AT(each, "waited_usec"), title);
        html_element("p", "%s", remedy_for(stalls, string_at(each, "verdict")));
        puts("</li>");
    }
    puts("</ul><h3>Stalls</h3>");
    if (stalls->count > MOST_STALLS)
        HTML_NOTE("These are the %d of %zu with the most waiting; ckptctl stalls has "
                  "them all.",
                  MOST_STALLS, stalls->count);
    puts("<ul>");
    print_worst_stalls(stalls);
    puts("</ul>");
}

static void print_checkpoints(const struct records *checkpoints)
{
    static const struct measure columns[] = {
        {"Buffers", "buffers", as_count},
        {"WAL", "wal_bytes", as_bytes},
        {"Write", "write_usec", as_duration},
        {"Sync", "sync_usec", as_duration},
        {"Total", "total_usec", as_duration},
        {"Longest fsync", "longest_fsync_usec", as_latency},
        {"Delay added", "delay_usec", as_duration},
        {"WAL flush p99", "commit_p99_usec", as_latency},
    };
    size_t count = checkpoints->count;

    puts("<h3>Checkpoints</h3>");
    if (count == 0) {
        HTML_NOTE("None ended in this period while ckptd was watching.");
        return;
    }
    if (count > MOST_CHECKPOINTS)
        HTML_NOTE("These are the latest %d of %zu; ckptctl history has them all.", MOST_CHECKPOINTS,
                  count);
    puts(SWIPE_HINT "<div class='scroll'><table class='wide'><thead><tr><th>End</th><th>Policy</th>"
                    "<th>Cause</th>");
    for (size_t j = 0; j < LENGTH(columns); j++)
        html_element("th", "%s", columns[j].title);
    puts("</tr></thead><tbody>");
    for (size_t i = count - MIN(count, MOST_CHECKPOINTS); i < count; i++) {
        json_auto_t *checkpoint = record_unpack(checkpoints->at[i]);
        printf("<tr><th scope='row'>%s</th>",
               SHOWN(checkpoint, "time_usec", as_time) + strlen("2000-"));
        html_element("td", "%s", string_at(checkpoint, "policy"));
        html_element(has(checkpoint, "cause") ? "td" : "td class='note'", "%s",
                     has(checkpoint, "cause") ? string_at(checkpoint, "cause") : "unknown");
        for (size_t j = 0; j < LENGTH(columns); j++)
            print_cell(checkpoint, &columns[j]);
        puts("</tr>");
    }
    puts("</tbody></table></div>");
    HTML_NOTE("WAL and the p99 are since the checkpoint before. The p99 needs the probes, and the "
              "other figures but WAL need the module.");
}

static void print_cluster(const json_t *head, const struct report_cluster *cluster)
{
    const json_t *total = cluster->total;

    html_element("h2", "Cluster %s", cluster->name);
    if (!cluster->is_watched)
        HTML_NOTE("ckptd no longer watches this cluster.");
    if (!number_at(total, "observed_usec") && !number_at(total, "checkpoints") &&
        !has(total, "stalls")) {
        puts("<p>Nothing was recorded in this period: the cluster was idle, ckptd was not watching "
             "it or had no probes, or newer records have displaced these. Try another period, with "
             "--since.</p>");
        return;
    }
    answers_print(head, cluster);
    puts("<h3>WAL flushes</h3>");
    if (has(total, "longest_usec"))
        chart_latency(head, cluster);
    else
        HTML_NOTE("Unknown: no WAL was flushed, or there were no probes to time it.");
    puts("<h3>Backlog</h3>");
    if (has(total, "peak_dirty_bytes"))
        chart_backlog(head, cluster);
    else
        HTML_NOTE("Unknown: the cluster was idle, or there were no probes to count dirty pages.");
    print_comparison(cluster);
    print_stalls(cluster);
    print_checkpoints(&cluster->checkpoints);
}

void page_print(const struct report *report)
{
    const json_t *head = report->head;
    const json_t *probes = json_object_get(head, "probes");
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    CLEANUP(free_memory) char *title = format_message("ckptd report for %s", host);
    html_begin(title);
    html_element("h1", "%s", title);
    HTML_NOTE("From %s %s to %s %s. All times are local. A wait is slow if it takes over %s, "
              "the present commit_latency_target.",
              SHOWN(head, "since_usec", as_time), SHOWN(head, "since_usec", as_zone),
              SHOWN(head, "until_usec", as_time), SHOWN(head, "until_usec", as_zone),
              DURATION_AT(head, "commit_latency_target_usec"));
    if (is(probes, "state", "off"))
        html_element(
            "p class='warning'",
            "The probes are off now: %s. While they are, WAL flushes, the disk's stalls and the "
            "backlog are not recorded.",
            string_at(probes, "reason"));
    if (report->cluster_count == 0)
        puts("<p>No cluster is watched, and none has a record in this period. ckptctl doctor may "
             "say why.</p>");
    for (size_t i = 0; i < report->cluster_count; i++)
        print_cluster(head, &report->clusters[i]);
    html_end();
}
