/*
 * Each column keeps the worst value that falls in it, so no stall is averaged away. The shapes are
 * in an inner SVG that stretches to the page's width. The labels are outside it, placed by
 * percentages, so they keep their size on a phone.
 */
#include "report_charts.h"

#include <math.h>
#include <time.h>

#include "base/cleanup.h"
#include "protocol/values.h"
#include "report_html.h"

#define COLUMNS 880 /* about one to a pixel, at the page's full width */
#define NO_DATA (-1.0)

/* In pixels. */
#define TOP            22
#define LATENCY_HEIGHT 200
#define BACKLOG_HEIGHT 120
#define LANE_HEIGHT    15
#define AXIS_HEIGHT    40

/* What fits on a phone. */
#define MOST_TICKS     5
#define NUMBER_COLUMNS 40

struct chart {
    double since_usec, until_usec;
    double low, high; /* the logarithmic scale starts above zero */
    int height;
};

struct columns {
    double worst[COLUMNS];
};

static double start_of(const struct record *record)
{
    return has(record->form, "start_usec")
               ? record_number(record, "start_usec")
               : record_number(record, "time_usec") - record_number(record, "interval_usec");
}

/* Only as much of the period as has records: ten minutes in a day would be a sliver. */
static struct chart chart_for(const json_t *head, const struct report_cluster *cluster, int height)
{
    const struct records *kinds[] = {&cluster->points, &cluster->checkpoints, &cluster->stalls};
    double first = INFINITY, last = 0;

    for (size_t kind = 0; kind < LENGTH(kinds); kind++)
        for (size_t i = 0; i < kinds[kind]->count; i++) {
            const struct record *record = kinds[kind]->at[i];
            first = fmin(first, start_of(record));
            last = fmax(last, record_number(record, "time_usec"));
        }
    first = fmax(first, number_at(head, "since_usec"));
    return (struct chart){
        .since_usec = first, .until_usec = fmax(last, first + 10e6), .height = height};
}

static double share_at(const struct chart *chart, double usec)
{
    return (usec - chart->since_usec) / (chart->until_usec - chart->since_usec);
}

static int column_at(const struct chart *chart, double usec)
{
    return (int)fmin(fmax(share_at(chart, usec) * COLUMNS, 0), COLUMNS - 1);
}

static double y_of(const struct chart *chart, double value)
{
    double share = chart->low > 0
                       ? log(fmax(value, chart->low) / chart->low) / log(chart->high / chart->low)
                       : value / chart->high;
    return TOP + round(chart->height * (1 - share));
}

static struct columns columns_of(const struct chart *chart, const struct records *records,
                                 const char *key)
{
    struct columns columns;

    for (int x = 0; x < COLUMNS; x++)
        columns.worst[x] = NO_DATA;
    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = records->at[i];
        if (!has(record->form, key) || json_is_false(json_object_get(record->form, key)))
            continue;
        double value = record_number(record, key);
        int last = column_at(chart, record_number(record, "time_usec"));
        for (int x = column_at(chart, start_of(record)); x <= last; x++)
            columns.worst[x] = fmax(columns.worst[x], value);
    }
    return columns;
}

static bool has_data(const struct columns *columns, int x)
{
    return x >= 0 && x < COLUMNS && columns->worst[x] >= 0;
}

/* In steps. A column with no data breaks the path. */
static void draw_series(const struct chart *chart, const struct columns *columns, bool is_area)
{
    double base = TOP + chart->height;

    printf("<path class='%s' d='", is_area ? "area" : "line");
    for (int x = 0; x < COLUMNS; x++) {
        if (!has_data(columns, x))
            continue;
        double y = y_of(chart, columns->worst[x]);
        if (!has_data(columns, x - 1))
            printf("M%d %.0fV%.0f", x, is_area ? base : y, y);
        else if (y != y_of(chart, columns->worst[x - 1]))
            printf("H%dV%.0f", x, y);
        if (!has_data(columns, x + 1))
            printf("H%dV%.0f", x + 1, is_area ? base : y);
    }
    puts("'/>");
}

static void begin_shapes(void)
{
    printf("<svg width='100%%' height='1' viewBox='0 0 %d 1' preserveAspectRatio='none'>\n",
           COLUMNS);
}

static void draw_label(double y, const char *label)
{
    printf("<text x='-6' y='%.0f' text-anchor='end'>", y + 4);
    html_text("%s", label);
    puts("</text>");
}

static void draw_level(const char *class, double y)
{
    printf("<line class='%s' x2='100%%' y1='%.1f' y2='%.1f'/>\n", class, y + 0.5, y + 0.5);
}

/* A strip under the plot, which is filled while a record with that key lasted. */
static void draw_lane(const struct chart *chart, int lane, const char *class,
                      const struct records *records, const char *key)
{
    struct columns columns = columns_of(chart, records, key);
    int y = TOP + chart->height + 9 + lane * LANE_HEIGHT;

    draw_label(y + 4, class);
    begin_shapes();
    printf("<path class='%s' d='", class);
    for (int x = 0; x < COLUMNS; x++) {
        if (has_data(&columns, x) && !has_data(&columns, x - 1))
            printf("M%d %dv9", x, y);
        if (has_data(&columns, x) && !has_data(&columns, x + 1))
            printf("H%dv-9z", x + 1);
    }
    puts("'/></svg>");
}

/* The numbers are those of the comparison. Where they would collide, the later one is kept. */
static void draw_changes(const struct chart *chart, const struct records *stretches)
{
    int drawn = COLUMNS, numbered = 2 * COLUMNS;
    size_t count = stretches->count;

    for (size_t i = count; count > 1 && i-- > 0;) {
        int x = column_at(chart, record_number(stretches->at[i], "start_usec"));
        double percent = 100.0 * x / COLUMNS;
        if (i > 0 && x < drawn) {
            printf("<line class='change' x1='%.1f%%' x2='%.1f%%' y1='17' y2='%d'/>\n", percent,
                   percent, TOP + chart->height);
            drawn = x;
        }
        if (x + NUMBER_COLUMNS * (int)strlen(as_count((double)i + 1).text) <= numbered) {
            printf("<text class='number' x='%.1f%%' y='13' text-anchor='middle'>%zu</text>\n",
                   percent, i + 1);
            numbered = x;
        }
    }
}

static double zone_offset_usec(double usec)
{
    time_t seconds = (time_t)fmin(usec / 1e6, 1e12);
    struct tm parts;

    return localtime_r(&seconds, &parts) ? 1e6 * (double)parts.tm_gmtoff : 0;
}

/* The ticks are at round local times, also on both sides of a change of the clocks. */
static void draw_time_axis(const struct chart *chart, int y)
{
    static const double steps[] = {5,   15,   30,   60,   120,   300,   600,
                                   900, 1800, 3600, 7200, 10800, 21600, 43200};
    double span = chart->until_usec - chart->since_usec;
    double offset = zone_offset_usec(chart->since_usec);
    double step = 86400e6 * ceil(span / MOST_TICKS / 86400e6);
    struct figure last_date = {""};

    for (size_t i = LENGTH(steps); i-- > 0 && steps[i] * 1e6 * MOST_TICKS >= span;)
        step = steps[i] * 1e6;
    for (int tick = 0; tick <= MOST_TICKS; tick++) {
        double local = (ceil((chart->since_usec + offset) / step) + tick) * step;
        double usec = step > 3600e6 ? local - zone_offset_usec(local - offset) : local - offset;
        double percent = 100 * share_at(chart, usec);
        if (percent < 0 || percent > 100)
            continue;
        struct figure date = as_date(usec);
        const char *anchor = percent > 96 ? "end" : "middle";
        printf("<line class='grid' x1='%.1f%%' x2='%.1f%%' y1='%d' y2='%d'/>\n", percent, percent,
               TOP, y);
        printf("<text x='%.1f%%' y='%d' text-anchor='%s'>%.*s</text>\n", percent, y + 14, anchor,
               step < 60e6 ? 8 : 5, as_clock(usec).text);
        if (strcmp(date.text, last_date.text) != 0)
            printf("<text x='%.1f%%' y='%d' text-anchor='%s'>%s</text>\n", percent, y + 28, anchor,
                   date.text + strlen("2000-"));
        last_date = date;
    }
}

static void begin_chart(const struct chart *chart, const struct report_cluster *cluster,
                        const char *name)
{
    bool was_overloaded = number_at(cluster->total, "overloaded_usec") > 0;
    int axis_y = TOP + chart->height + 7 + (was_overloaded ? 3 : 2) * LANE_HEIGHT;

    printf("<figure><div class='plot'><svg width='100%%' height='%d' role='img' aria-label='%s'>\n",
           axis_y + AXIS_HEIGHT, name);
    draw_time_axis(chart, axis_y);
    draw_lane(chart, 0, "checkpoint", &cluster->checkpoints, "time_usec");
    draw_lane(chart, 1, "stall", &cluster->stalls, "time_usec");
    if (was_overloaded)
        draw_lane(chart, 2, "overload", &cluster->points, "overloaded");
}

static void draw_plot(const struct chart *chart, const struct columns *area,
                      const struct columns *line)
{
    begin_shapes();
    draw_series(chart, area, true);
    draw_series(chart, line, false);
    puts("</svg>");
}

static void print_key(const char *class, const char *label)
{
    printf("<span class='key'><svg width='18' height='10'><path class='%s' d='%s'/></svg>", class,
           strcmp(class, "area") == 0 ? "M0 0h18v10H0z" : "M0 5h18");
    html_text("%s", label);
    puts("</span>");
}

static void begin_caption(const struct chart *chart, const struct report_cluster *cluster)
{
    const struct records *stretches = &cluster->stretches;

    draw_changes(chart, stretches);
    puts("</svg></div><figcaption class='note'>");
    if (stretches->count > 1)
        print_key("change", "change of policy or module, numbered as in the table");
}

void chart_latency(const json_t *head, const struct report_cluster *cluster)
{
    const struct records *points = &cluster->points;
    struct chart chart = chart_for(head, cluster, LATENCY_HEIGHT);
    struct columns p99 = columns_of(&chart, points, "p99_usec");
    struct columns longest = columns_of(&chart, points, "longest_usec");
    double target = number_at(head, "commit_latency_target_usec"), least = target, most = target;

    for (int x = 0; x < COLUMNS; x++) {
        least = has_data(&p99, x) ? fmin(least, p99.worst[x]) : least;
        most = fmax(most, fmax(p99.worst[x], longest.worst[x]));
    }
    int bottom = (int)ceil(log10(fmax(least, 20))) - 1, top = (int)ceil(log10(fmax(most, 100)));
    chart.low = pow(10, bottom);
    chart.high = pow(10, top);

    begin_chart(&chart, cluster, "WAL flushes over time");
    for (int power = bottom; power <= top; power++) {
        draw_level("grid", y_of(&chart, pow(10, power)));
        draw_label(y_of(&chart, pow(10, power)), as_latency(pow(10, power)).text);
    }
    draw_plot(&chart, &longest, &p99);
    draw_level("target", y_of(&chart, target));
    begin_caption(&chart, cluster);
    print_key("line", "p99");
    print_key("area", "longest");
    print_key("target", "target");
    HTML_NOTE("The time that a flush of WAL took, on a log scale. Each column shows its worst "
              "value. In a gap there was no flush, or ckptd was not timing them.");
    puts("</figcaption></figure>");
}

void chart_backlog(const json_t *head, const struct report_cluster *cluster)
{
    struct chart chart = chart_for(head, cluster, BACKLOG_HEIGHT);
    struct columns dirty = columns_of(&chart, &cluster->points, "dirty_bytes");
    double peak = number_at(cluster->total, "peak_dirty_bytes");

    chart.high = exp2(ceil(log2(fmax(peak, 0x1p20))));
    begin_chart(&chart, cluster, "Backlog over time");
    for (int half = 0; half <= 2; half++) {
        draw_level("grid", y_of(&chart, chart.high * half / 2));
        draw_label(y_of(&chart, chart.high * half / 2), as_bytes(chart.high * half / 2).text);
    }
    draw_plot(&chart, &dirty, &dirty);
    begin_caption(&chart, cluster);
    HTML_NOTE("The cluster's dirty data in the kernel's cache, which the disk had yet to take.");
    puts("</figcaption></figure>");
}
