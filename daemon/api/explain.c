#include "explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/control/pacer.h"
#include "daemon/diagnosis/device_load.h"
#include "daemon/pacing/checkpointer.h"

__attribute__((format(printf, 2, 3))) static struct explanation say(const char *word,
                                                                    const char *format, ...)
{
    struct explanation explanation = {.word = word};
    va_list list;

    va_start(list, format);
    vsnprintf(explanation.sentence, sizeof(explanation.sentence), format, list);
    va_end(list);
    return explanation;
}

static struct explanation explain_overload(const struct device *device)
{
    double capacity = controller_capacity(&device->pacer->controller).iops;

    if (capacity == 0 || device->load->wanted_iops < capacity)
        return say("overload",
                   "At the pace that %s takes calmly, the backlog will not be written in time.",
                   device->name);
    return say("overload",
               "%s is overloaded: the load needs %.0f requests a second, and it takes %.0f.",
               device->name, device->load->wanted_iops, capacity);
}

static struct explanation explain_calm(const struct cluster *cluster, const struct device *device)
{
    const struct lease_state *state = &cluster->checkpointer->lease;
    enum pace_phase phase = state->report.phase;

    if (phase != PACE_PHASE_IDLE && state->report.exemption != PACE_EXEMPT_NO)
        return say("nothing", "Nothing: the checkpoint may not be held back now.");
    if (phase == PACE_PHASE_SYNC && state->advice.lease.bytes == 0)
        return say("fsync", "The next fsync waits until ckptd has written most of its file.");
    if (phase == PACE_PHASE_WRITE)
        return say("schedule", "Only the checkpoint's own schedule: %s has room to spare.",
                   device->name);
    if (device->pacer->controller.stands_aside)
        return say("nothing", "Nothing: %s is so fast that ckptd stands aside.", device->name);
    return say("nothing", "Nothing: %s keeps up with the backlog.", device->name);
}

struct explanation explain(const struct cluster *cluster)
{
    const struct device *worst = NULL;

    FOR_EACH_WATCH_OF (watch, cluster) {
        if (watch->dir.is_wal)
            continue;
        if (watch->has_write_error)
            return say("error", "A write error has stopped the drain; see the alert.");
        if (!worst || watch->device->pacer->limit > worst->pacer->limit)
            worst = watch->device;
    }
    if (cluster->paused_until_usec)
        return say("paused", "Nothing: ckptd is paused, and only measures.");
    if (!cluster->policies)
        return say("observe", "Nothing: the policy is observe, so ckptd only measures.");
    if (checkpointer_writes_directly(cluster->checkpointer))
        return say("nothing", "Nothing: with debug_io_direct the server has no backlog to pace.");
    if (!worst)
        return say("error", "Nothing of this cluster can be paced; see the alert.");
    if (!policy_is_in(cluster->policies, POLICY_ADAPTIVE))
        return say("policy", "The policy's fixed rules, which do not look at the device.");
    if (worst->pacer->limit == LIMIT_FROZEN)
        return say("frozen", "%s completes no request, so the drain waits.", worst->name);
    if (worst->pacer->limit == LIMIT_MAX_RATE)
        return say("max_rate", "The ceiling that max_rate sets.");
    if (worst->pacer->limit == LIMIT_OVERLOAD || device_is_overloaded(worst))
        return explain_overload(worst);
    if (worst->pacer->limit == LIMIT_IO_MAX)
        return say("io_max", "The limit that its cgroup's io.max sets.");
    if (worst->pacer->limit == LIMIT_QUEUE)
        return say("queue", "Requests are queueing on %s, so the drain gives way to commits.",
                   worst->name);
    if (worst->pacer->limit == LIMIT_PACE)
        return say("pace", "What %s has been seen to take: about %.0f requests a second.",
                   worst->name, controller_pace_rate(&worst->pacer->controller));
    return explain_calm(cluster, worst);
}
