#include "daemon/base/stream.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

typedef struct {
    uv_write_t request;
    char *text;
    void (*written)(uv_stream_t *stream, int status);
} pending_write;

void gt_stream_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    /* Only the loop's thread reads, one stream at a time. */
    static char scratch[1 << 16];
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(scratch, sizeof scratch);
}

static void free_write(pending_write *pending)
{
    cJSON_free(pending->text);
    free(pending);
}

static void on_written(uv_write_t *request, int status)
{
    pending_write *pending = request->data;
    if (pending->written)
        pending->written(request->handle, status);
    free_write(pending);
}

int gt_stream_send(uv_stream_t *stream, const cJSON *value,
                   void (*written)(uv_stream_t *stream, int status))
{
    char *text = cJSON_PrintUnformatted(value);
    return text ? gt_stream_send_text(stream, text, written) : UV_ENOMEM;
}

int gt_stream_send_text(uv_stream_t *stream, char *text,
                        void (*written)(uv_stream_t *stream, int status))
{
    size_t length = strlen(text);
    text[length] = '\n'; /* in the place of the NUL */
    pending_write *pending = gt_alloc(sizeof *pending);
    *pending = (pending_write){.request.data = pending, .text = text, .written = written};
    uv_buf_t line = {.base = text, .len = length + 1};
    int status = uv_write(&pending->request, stream, &line, 1, on_written);
    if (status != 0)
        free_write(pending);
    return status;
}
