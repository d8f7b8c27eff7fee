#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"

#include "module.h"
#include "server.h"

static struct sigaction server_action;
static volatile sig_atomic_t was_signalled;

static void on_shutdown_signal(int number, siginfo_t *sender, void *context)
{
    was_signalled = true;
    if (server_action.sa_flags & SA_SIGINFO)
        server_action.sa_sigaction(number, sender, context);
    else
        server_action.sa_handler(number);
}

/* The handler is chained as it is set, with signals still blocked. Any later could miss one. */
static int hook_sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (number != PRIVATE_SHUTDOWN_SIGNAL || !action || action->sa_handler == SIG_IGN ||
        action->sa_handler == SIG_DFL)
        return sigaction(number, action, previous);

    struct sigaction chained = *action;
    server_action = *action;
    chained.sa_flags |= SA_SIGINFO;
    chained.sa_sigaction = on_shutdown_signal;
    redirect_imports(&(struct redirection){"sigaction", sigaction}, 1);
    return sigaction(number, &chained, previous);
}

void shutdown_watch(void)
{
    if (PRIVATE_SHUTDOWN_SIGNAL && MyBackendType == B_CHECKPOINTER)
        redirect_imports(&(struct redirection){"sigaction", hook_sigaction}, 1);
}

bool shutdown_is_watched(void)
{
    struct sigaction action;

    return !PRIVATE_SHUTDOWN_SIGNAL || (sigaction(PRIVATE_SHUTDOWN_SIGNAL, NULL, &action) == 0 &&
                                        action.sa_sigaction == on_shutdown_signal);
}

bool shutdown_is_requested(void)
{
    return ShutdownRequestPending || was_signalled;
}
