#include "doctor_host.h"

#include <glob.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "figures.h"
#include "findings.h"
#include "protocol/values.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* From the first line that begins with `label`, or negative. */
static double number_in(const char *path, const char *label)
{
    CLEANUP(close_file) FILE *file = fopen(path, "re");
    char line[128];

    while (file && fgets(line, sizeof(line), file))
        if (strncmp(line, label, strlen(label)) == 0)
            return strtod(line + strlen(label), NULL);
    return -1;
}

double kernel_expiry_seconds(void)
{
    return number_in("/proc/sys/vm/dirty_expire_centisecs", "") / 100;
}

/* The last that would be read at boot, as far as the usual names go. A new string, or NULL. */
static char *file_that_sets(const char *name)
{
    char *last = NULL, line[256];
    glob_t files = {0};

    glob("{/usr/lib/sysctl.d/*,/run/sysctl.d/*,/etc/sysctl.d/*,/etc/sysctl}.conf", GLOB_BRACE, NULL,
         &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        CLEANUP(close_file) FILE *file = fopen(files.gl_pathv[i], "re");
        while (file && fgets(line, sizeof(line), file))
            if (strncmp(line + strspn(line, " \t"), name, strlen(name)) == 0) {
                free(last);
                last = must(strdup(files.gl_pathv[i]));
            }
    }
    globfree(&files);
    return last;
}

void advise_sysctl(json_t *findings, const char *name, const char *value, char *message)
{
    CLEANUP(free_memory) char *file = file_that_sets(name);

    found_advice(findings, name, message,
                 SAY("sysctl %s=%s while ckptd is draining, and keep that in %s%s.", name, value,
                     file ?: "/etc/sysctl.d", file ? ", which sets it now" : ""));
    found_setting(findings, value, file);
}

static void check_kernel(json_t *findings)
{
    struct utsname system;

    uname(&system);
    if (access(KERNEL_BTF, F_OK) < 0)
        found_problem(
            findings, "kernel", SAY("Linux %s has no BTF, which the probes need.", system.release),
            SAY("Boot a kernel built with CONFIG_DEBUG_INFO_BTF, as the distributions' are."));
    else
        found_fine(findings, "kernel", SAY("Linux %s, with BTF.", system.release));
}

static void check_dirty_settings(json_t *findings)
{
    double page = getpagesize(), expiry = kernel_expiry_seconds();
    double background = number_in("/proc/vmstat", "nr_dirty_background_threshold ") * page;
    double limit = number_in("/proc/vmstat", "nr_dirty_threshold ") * page;
    size_t before = json_array_size(findings);

    if (background >= 0 && background < LOW_BACKGROUND_BYTES)
        advise_sysctl(
            findings, "vm.dirty_background_bytes", "268435456",
            SAY("The kernel's flusher wakes at only %s of dirty data, and does not pace itself.",
                as_bytes(background).text));
    if (limit >= 0 && limit < LOW_LIMIT_BYTES)
        advise_sysctl(
            findings, "vm.dirty_bytes", "1073741824",
            SAY("The kernel throttles every writer, commits too, as dirty data nears only %s.",
                as_bytes(limit).text));
    if (expiry >= 0 && expiry < USUAL_EXPIRY_SECONDS)
        advise_sysctl(findings, "vm.dirty_expire_centisecs", "3000",
                      SAY("The kernel writes each dirty file whole after only %.0f s, and does not "
                          "pace that.",
                          expiry));
    if (json_array_size(findings) == before && limit >= 0)
        found_fine(findings, "vm",
                   SAY("The kernel's flusher wakes at %s or after %.0f s; its limit is %s.",
                       as_bytes(background).text, expiry, as_bytes(limit).text));
}

static void check_probes(json_t *findings, const json_t *probes)
{
    size_t before = json_array_size(findings);
    const char *signal;
    json_t *proof;

    if (is(probes, "setting", "off")) {
        found_advice(
            findings, "probes",
            SAY("ckptd.ini turns the probes off, so WAL flushes are not timed and dirty pages "
                "are found by a scan of the files."),
            SAY("Set probes = auto, and run systemctl restart ckptd."));
        return;
    }
    if (is(probes, "state", "off")) {
        found_problem(
            findings, "probes",
            SAY("The probes are off, so WAL flushes are not timed and dirty pages are found "
                "by a scan of the files: %s.",
                string_at(probes, "reason")),
            SAY("Mend that cause, and run systemctl restart ckptd."));
        return;
    }
    if (has(probes, "reason"))
        found_advice(findings, "probes",
                     SAY("The probes could not be tested: %s.", string_at(probes, "reason")),
                     SAY("Mend that cause, and run systemctl restart ckptd."));
    json_object_foreach (json_object_get(probes, "signals"), signal, proof)
        if (is(json_object_get(probes, "signals"), signal, "missing"))
            found_problem(
                findings, "probes", SAY("The signal %s failed its self-test.", signal),
                SAY("Please report that, with the kernel's version and state_dir's filesystem."));
    if (json_array_size(findings) == before)
        found_fine(findings, "probes",
                   SAY("The daemon has the privileges that it needs, and its probes are proven."));
}

/* blk-wbt takes reads that miss its target for a sign that writes are in their way. */
static void check_wbt(json_t *findings, const json_t *device)
{
    const char *name = string_at(device, "name");
    CLEANUP(free_memory) char *path = format_message("/sys/block/%s/queue/wbt_lat_usec", name);
    double target = number_in(path, "");

    if (target > 0 && number_at(device, "unloaded_read_usec") > target)
        found_advice(findings, "wbt_lat_usec",
                     SAY("Reads on %s take %s at best, and the kernel's target is %s. So while "
                         "anything reads, it lets only one write through at a time, commits too.",
                         name, DURATION_AT(device, "unloaded_read_usec"), as_duration(target).text),
                     SAY("echo 0 > %s, and keep that with a udev rule.", path));
}

static void check_device(json_t *findings, const json_t *device)
{
    const char *name = string_at(device, "name");
    CLEANUP(free_memory) char *strict = format_message("/sys/block/%s/bdi/strict_limit", name);
    const json_t *capacity = json_object_get(device, "capacity");

    if (number_in(strict, "") > 0)
        found_advice(
            findings, "strict_limit",
            SAY("%s has a strict dirty limit of its own, at which commits are throttled too.",
                name),
            SAY("echo 0 > %s", strict));
    check_wbt(findings, device);
    if (is(device, "limit", "frozen"))
        found_problem(findings, "device", SAY("%s completes no request.", name),
                      SAY("See the kernel's log, and the controller's."));
    else if (is_true(device, "overloaded"))
        found_problem(findings, "device",
                      SAY("%s is overloaded: the demand is %.0f requests and %s a second, and the "
                          "capacity %.0f requests.",
                          name, number_at(json_object_get(device, "demand"), "iops"),
                          BYTES_AT(json_object_get(device, "demand"), "bytes_per_second"),
                          number_at(capacity, "iops")),
                      SAY("Pacing cannot cure that. Write less, raise shared_buffers or "
                          "checkpoint_timeout, or get a faster device."));
}

static void check_daemon(json_t *findings, const json_t *status)
{
    json_t *each;
    size_t i;

    if (is(status, "version", CKPTD_VERSION))
        found_fine(findings, "daemon", SAY("ckptd %s is running.", CKPTD_VERSION));
    else
        found_advice(findings, "daemon",
                     SAY("ckptd %s is running, but this ckptctl is %s.",
                         string_at(status, "version"), CKPTD_VERSION),
                     SAY("systemctl restart ckptd"));
    check_probes(findings, json_object_get(status, "probes"));
    json_array_foreach (json_object_get(status, "alerts"), i, each)
        found_problem(findings, "alert", SAY("%s.", string_at(each, "message")),
                      is(each, "severity", "critical")
                          ? SAY("Stop the server in immediate mode before a checkpoint completes, "
                                "and mend the filesystem. See docs/safety.md.")
                          : SAY("Mend that cause, and run ckptctl reload. Data has to be on ext4 "
                                "or XFS, and state_dir needs room."));
    json_array_foreach (json_object_get(status, "devices"), i, each)
        check_device(findings, each);
    if (json_array_size(json_object_get(status, "clusters")) == 0)
        found_advice(findings, "clusters", SAY("No running cluster has been found."),
                     SAY("Start one, or name it in ckptd.ini."));
}

void doctor_host(json_t *findings, const json_t *status)
{
    if (status)
        check_daemon(findings, status);
    check_kernel(findings);
    check_dirty_settings(findings);
}
