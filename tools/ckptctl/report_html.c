#include "report_html.h"

#include "base/text.h"
#include "protocol/values.h"

/* Blue, orange and grey differ in lightness too, for print and for the colour-blind. */
static const char style[] =
    ":root{color-scheme:light dark;--paper:#fff;--ink:#1c2128;--faint:#59626d;--rule:#d9dee4;"
    "--panel:#f3f5f8;--line:#0b5cad;--area:#b5d3f2;--stall:#c62f1e;--load:#d98e04;--mark:#8a939e}\n"
    "@media screen and (prefers-color-scheme:dark){:root{--paper:#14181d;--ink:#e3e7ec;"
    "--faint:#9ca6b2;--rule:#323a44;--panel:#1e242c;--line:#7dbcff;--area:#2a4c72;--stall:#ff7566;"
    "--load:#e8b339;--mark:#76818e}}\n"
    "body{font:16px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:60rem;margin:0 auto;padding:1rem;overflow-wrap:break-word}\n"
    "h1{font-size:1.6rem;margin:.5rem 0}h2{border-top:2px solid var(--ink);padding-top:.6rem;"
    "margin:2rem 0 .6rem;font-size:1.3rem}h3{font-size:1.05rem;margin:1.8rem 0 .4rem}\n"
    "h2,h3{break-after:avoid}p{margin:.4rem 0}.note{color:var(--faint);font-size:.85rem}\n"
    ".answers{background:var(--panel);padding:.1rem 1rem .6rem;border-radius:6px}"
    ".answers h3{margin-top:.8rem}.warning{border-left:4px solid var(--load);padding-left:.7rem}\n"
    "figure{margin:0;break-inside:avoid}.plot{margin:0 .4rem 0 4.8rem}"
    "svg{overflow:visible}.plot>svg{display:block}text{font-size:12px;fill:var(--faint)}"
    "path{vector-effect:non-scaling-stroke}.grid{stroke:var(--rule)}\n"
    ".line{fill:none;stroke:var(--line);stroke-width:1.3;stroke-linecap:round;stroke-linejoin:"
    "round}"
    ".area{fill:var(--area);stroke:var(--area)}.checkpoint{fill:var(--mark)}"
    ".stall{fill:var(--stall);stroke:var(--stall)}.overload{fill:var(--load);stroke:var(--load)}"
    ".change{stroke:var(--ink);stroke-dasharray:4 3}.target{stroke:var(--stall);"
    "stroke-dasharray:1 3}.number{fill:var(--ink);font-weight:600}\n"
    ".key{display:inline-block;margin-right:1rem}.key svg{margin-right:.3rem}\n"
    ".scroll{overflow-x:auto;margin:.6rem 0}table{border-collapse:collapse;font-size:.85rem;"
    "font-variant-numeric:tabular-nums}th,td{padding:.25rem .5rem;text-align:right;"
    "border-bottom:1px solid var(--rule)}td{white-space:nowrap}thead th{vertical-align:bottom}"
    "tbody th{font-weight:400}tr>:first-child{text-align:left;position:sticky;left:0;"
    "background:var(--paper);padding-left:0}small{display:block;font-weight:400;color:var(--faint)}"
    "td.note{font-size:inherit}.wide{width:100%}.wide th[scope=row]{white-space:nowrap}\n"
    "ul{list-style:none;padding:0;margin:.4rem 0;font-size:.9rem}li{padding:.3rem 0;"
    "border-bottom:1px solid var(--rule)}li p{margin:0}tr,li{break-inside:avoid}\n"
    ".swipe{display:none}th[scope=col],small{white-space:nowrap}"
    "@media screen and (max-width:44rem){.swipe{display:block}th[scope=row]{min-width:6rem}}\n"
    "@media print{body{font-size:10pt;max-width:none;padding:0}table{font-size:8pt}"
    "th,td{padding:.15rem .3rem}.scroll{overflow:visible}.answers{background:none;padding:0}}\n";

static void escape(const char *text)
{
    for (const char *c = text; *c; c++)
        if (strchr("<>&\"", *c))
            printf("&#%d;", *c);
        else
            putchar(*c);
}

void html_text(const char *format, ...)
{
    PRINTABLE(text, format);
    escape(text);
}

void html_element(const char *tag, const char *format, ...)
{
    PRINTABLE(text, format);
    printf("<%s>", tag);
    escape(text);
    printf("</%.*s>\n", (int)strcspn(tag, " "), tag);
}

/* The page is XML as well, so that a strict parser can check it. */
void html_begin(const char *title)
{
    puts("<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'/>\n"
         "<meta name='viewport' content='width=device-width,initial-scale=1'/>\n"
         "<meta http-equiv='Content-Security-Policy' "
         "content=\"default-src 'none'; style-src 'unsafe-inline'\"/>");
    html_element("title", "%s", title);
    printf("<style>\n%s</style></head><body>\n", style);
}

void html_end(void)
{
    puts("</body></html>");
}

static struct figure as_number(double value, int decimals, const char *unit)
{
    struct figure figure;
    bool is_tiny = value > 0 && value < 0.01;

    snprintf(figure.text, sizeof(figure.text), "%s%.*f%s", is_tiny ? "<" : "", decimals,
             is_tiny ? 0.01 : value, unit);
    return figure;
}

static int decimals_for(double value)
{
    return value == 0 || value >= 99.95 ? 0 : value >= 0.995 ? 1 : 2;
}

struct figure as_count(double count)
{
    return as_number(count, 0, "");
}

struct figure as_rate(double rate)
{
    return as_number(rate, decimals_for(rate), "");
}

struct figure as_percent(double share)
{
    return as_number(100 * share, decimals_for(100 * share), "%");
}

struct figure as_latency(double usec)
{
    return usec > 0 && usec < 100 ? as_number(usec / 1e3, 2, " ms") : as_duration(usec);
}

struct figure figure_at(const json_t *object, const char *key, formatter *format)
{
    return has(object, key) ? format(number_at(object, key)) : (struct figure){"unknown"};
}
