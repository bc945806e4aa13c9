/* Text files compiled into a program by gputune_embed (cmake/helpers.cmake). */
#pragma once

/* Lists end with a NULL name. */
typedef struct {
    const char *name;
    const char *text;
} gt_embedded_file;
