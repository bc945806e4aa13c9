/* One connection to the daemon, with a deadline for everything on it. Calls return GPUTUNE_ codes.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int fd;
    int64_t deadline_ms; /* on the monotonic clock; negative for none */
} gt_client_socket;

int64_t gt_now_ms(void);

int gt_connection_open(gt_client_socket *connection, const char *path, int timeout_ms);
void gt_connection_close(gt_client_socket *connection);

int gt_connection_send(gt_client_socket *connection, const char *data, size_t size);
/* `*line` ends in NUL instead of its newline, and is the caller's to free. */
int gt_connection_read_line(gt_client_socket *connection, char **line);
