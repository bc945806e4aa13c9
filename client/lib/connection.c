#include "client/lib/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "client/include/gputune.h"
#include "schema/util/text.h"

enum { FIRST_BUFFER = 4096, MAX_LINE = 1 << 30, BACKLOG_RETRY_MS = 2 };

int64_t gt_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* As poll wants it: -1 for no limit. */
static int left_ms(const gt_client_socket *connection)
{
    if (connection->deadline_ms < 0)
        return -1;
    int64_t left = connection->deadline_ms - gt_now_ms();
    return left > 0 ? (int)left : 0;
}

static int code_for(int cause)
{
    if (cause == EACCES || cause == EPERM)
        return GPUTUNE_DENIED;
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS)
        return GPUTUNE_NO_MEMORY;
    return GPUTUNE_NO_DAEMON;
}

/* After a send or receive that failed: GPUTUNE_OK to try it again. */
static int await(const gt_client_socket *connection, short events)
{
    if (errno != EAGAIN && errno != EINTR)
        return code_for(errno);
    int left = left_ms(connection);
    if (left == 0)
        return GPUTUNE_TIMEOUT;
    struct pollfd watch = {.fd = connection->fd, .events = events};
    return poll(&watch, 1, left) < 0 && errno != EINTR ? code_for(errno) : GPUTUNE_OK;
}

static int connect_to(const gt_client_socket *connection, const struct sockaddr_un *address)
{
    while (connect(connection->fd, (const struct sockaddr *)address, sizeof *address) != 0) {
        if (errno != EAGAIN && errno != EINTR)
            return errno == EISCONN ? GPUTUNE_OK : code_for(errno);
        if (left_ms(connection) == 0)
            return GPUTUNE_TIMEOUT;
        /* The daemon's backlog is full, and Unix sockets cannot be polled for room in it. */
        poll(NULL, 0, BACKLOG_RETRY_MS);
    }
    return GPUTUNE_OK;
}

static int connect_path(const gt_client_socket *connection, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (gt_copy(address.sun_path, sizeof address.sun_path, path))
        return connect_to(connection, &address);
    /* Too long for an address, but a descriptor has a short name. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return code_for(errno);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", handle);
    int code = connect_to(connection, &address);
    close(handle);
    return code;
}

int gt_connection_open(gt_client_socket *connection, const char *path, int timeout_ms)
{
    connection->deadline_ms = timeout_ms < 0 ? -1 : gt_now_ms() + timeout_ms;
    connection->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->fd < 0)
        return code_for(errno);
    int code = connect_path(connection, path);
    if (code != GPUTUNE_OK)
        gt_connection_close(connection);
    return code;
}

void gt_connection_close(gt_client_socket *connection)
{
    close(connection->fd);
    connection->fd = -1;
}

int gt_connection_send(gt_client_socket *connection, const char *data, size_t size)
{
    int code = GPUTUNE_OK;
    for (size_t done = 0; done < size && code == GPUTUNE_OK;) {
        ssize_t sent = send(connection->fd, data + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else
            code = await(connection, POLLOUT);
    }
    return code;
}

static int grow(char **buffer, size_t *capacity)
{
    if (*capacity >= MAX_LINE)
        return GPUTUNE_PROTOCOL;
    *capacity = *capacity ? *capacity * 2 : FIRST_BUFFER;
    char *larger = realloc(*buffer, *capacity);
    if (!larger)
        return GPUTUNE_NO_MEMORY;
    *buffer = larger;
    return GPUTUNE_OK;
}

int gt_connection_read_line(gt_client_socket *connection, char **line)
{
    char *buffer = NULL;
    size_t size = 0, capacity = 0;
    int code = GPUTUNE_OK;
    while (code == GPUTUNE_OK &&
           (size < capacity || (code = grow(&buffer, &capacity)) == GPUTUNE_OK)) {
        ssize_t got = recv(connection->fd, buffer + size, capacity - size, 0);
        if (got <= 0) {
            code = got == 0 ? GPUTUNE_NO_DAEMON : await(connection, POLLIN);
            continue;
        }
        char *end = memchr(buffer + size, '\n', (size_t)got);
        if (end) {
            *end = '\0';
            *line = buffer;
            return GPUTUNE_OK;
        }
        size += (size_t)got;
    }
    free(buffer);
    return code;
}
