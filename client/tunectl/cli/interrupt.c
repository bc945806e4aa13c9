#include "client/tunectl/cli/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "schema/util/text.h"

/* A signal handler can reach nothing but globals. */
static gt_private_daemon *_Atomic guarded_daemon;
static char message[256];
static atomic_size_t message_length;

static void on_signal(int number)
{
    if (number != SIGPIPE && write(STDERR_FILENO, message, message_length) < 0)
        message_length = 0;
    gt_private_daemon *daemon = guarded_daemon;
    if (daemon)
        gt_private_daemon_stop(daemon);
    /* The default action is back, so that a shell sees the interrupt and ends its loop. */
    raise(number);
}

void gt_interrupt_guard(gt_private_daemon *daemon)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    guarded_daemon = daemon;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; daemon && i < GT_COUNT(signals); i++) {
        struct sigaction before;
        /* Under nohup, an ignored signal stays ignored. */
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

void gt_interrupt_message(const gt_screen *screen, const char *text)
{
    message_length = 0;
    if (!text)
        return;
    message[0] = '\0';
    gt_append(message, sizeof message, "%s%s\n", screen->terminal ? "\r\033[K" : "", text);
    message_length = strlen(message);
}
