#include "daemon/server/service.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "schema/util/text.h"

enum { FIRST_ACTIVATED_FD = 3, PINGS_PER_PERIOD = 4 };

static const char *const VARIABLES[] = {"LISTEN_PID",    "LISTEN_FDS",    "LISTEN_FDNAMES",
                                        "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"};

static int64_t number_in(const char *variable, int64_t fallback)
{
    const char *text = getenv(variable);
    int64_t value;
    return text && gt_parse_int(text, &value) ? value : fallback;
}

static int socket_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool take_socket(gt_settings *settings, gt_error *error)
{
    int64_t count = number_in("LISTEN_FDS", 0);
    if (number_in("LISTEN_PID", 0) != getpid() || count < 1)
        return true;
    int fd = FIRST_ACTIVATED_FD;
    struct sockaddr_un address = {0};
    if (count > 1 || getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ||
        address.sun_family != AF_UNIX || address.sun_path[0] != '/' ||
        socket_option(fd, SO_TYPE) != SOCK_STREAM || !socket_option(fd, SO_ACCEPTCONN))
        return gt_fail(error, "socket activation must pass one listening stream socket that has a "
                              "path: one ListenStream=/PATH, and Accept=no");
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    settings->socket[0] = '\0';
    gt_append(settings->socket, PATH_MAX, "%.*s", (int)sizeof address.sun_path, address.sun_path);
    settings->activated_fd = fd;
    return true;
}

static void find_manager(gt_service *service)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un *address = &service->manager;
    if (!name || (name[0] != '/' && name[0] != '@') ||
        !gt_copy(address->sun_path, sizeof address->sun_path, name))
        return;
    address->sun_family = AF_UNIX;
    if (name[0] == '@')
        address->sun_path[0] = '\0';
    service->manager_length = offsetof(struct sockaddr_un, sun_path) + strlen(name);
    int64_t period_us = number_in("WATCHDOG_USEC", 0);
    if (period_us > 0 && number_in("WATCHDOG_PID", getpid()) == getpid())
        service->watchdog_ms = (uint64_t)period_us / 1000 / PINGS_PER_PERIOD + 1;
}

bool gt_service_take(gt_service *service, gt_settings *settings, gt_error *error)
{
    if (!settings->private) { /* a private daemon has inherited its parent's variables */
        find_manager(service);
        if (!take_socket(settings, error))
            return false;
    }
    for (size_t i = 0; i < GT_COUNT(VARIABLES); i++)
        unsetenv(VARIABLES[i]);
    return true;
}

static void notify(const gt_service *service, const char *state)
{
    int fd = service->manager_length ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    struct timeval patience = {.tv_usec = 200000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    sendto(fd, state, strlen(state), MSG_NOSIGNAL, (const struct sockaddr *)&service->manager,
           (socklen_t)service->manager_length);
    close(fd);
}

static void feed_watchdog(void *data)
{
    gt_service *service = data;
    service->probing = false;
    notify(service, "WATCHDOG=1");
}

static void probe(uv_timer_t *timer)
{
    gt_service *service = timer->data;
    if (!service->probing)
        gt_worker_post(service->watched, NULL, feed_watchdog, service);
    service->probing = true;
}

void gt_service_ready(gt_service *service, uv_loop_t *loop, gt_worker *watched)
{
    notify(service, "READY=1");
    if (!service->watchdog_ms)
        return;
    service->watched = watched;
    uv_timer_init(loop, &service->timer);
    service->timer.data = service;
    uv_timer_start(&service->timer, probe, 0, service->watchdog_ms);
}

void gt_service_stopping(gt_service *service)
{
    notify(service, "STOPPING=1");
    if (service->watched)
        uv_timer_stop(&service->timer);
}
