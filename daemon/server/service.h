/* Life under a service manager: sd_listen_fds(3), sd_notify(3) and the watchdog. The protocols are
 * a few variables and a datagram, so they need no libsystemd. */
#pragma once

#include <sys/un.h>

#include "daemon/base/settings.h"
#include "daemon/base/worker.h"

/* {0} has no manager. */
typedef struct {
    struct sockaddr_un manager;
    size_t manager_length;
    uint64_t watchdog_ms;
    uv_timer_t timer;
    gt_worker *watched;
    bool probing;
} gt_service;

/* Takes the manager's variables out of the environment, so call it before any thread or runner
 * starts. An activated socket goes into `settings`. */
bool gt_service_take(gt_service *service, gt_settings *settings, gt_error *error);
/* Reports readiness. The watchdog is then fed for as long as the loop and `watched` both work. */
void gt_service_ready(gt_service *service, uv_loop_t *loop, gt_worker *watched);
void gt_service_stopping(gt_service *service);
