/* JSON lines over libuv streams. */
#pragma once

#include <cJSON.h>
#include <uv.h>

/* For uv_read_start. The buffer is valid only during the read callback. */
void gt_stream_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer);

/* Queues `value` as one line, and returns libuv's status. `written` may be NULL, and is called
 * only if that status is 0. */
int gt_stream_send(uv_stream_t *stream, const cJSON *value,
                   void (*written)(uv_stream_t *stream, int status));
/* The same for JSON that is printed already. Takes `text`. */
int gt_stream_send_text(uv_stream_t *stream, char *text,
                        void (*written)(uv_stream_t *stream, int status));
