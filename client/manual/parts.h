/* The parts that take the place of @NAME@ lines in the templates. */
#pragma once

#include <stdio.h>

void gt_write_command_pages(FILE *out);
void gt_write_global_options(FILE *out);
/* From the output of gputuned --help. */
void gt_write_daemon_options(FILE *out, const char *help);
void gt_write_completion_tables(FILE *out);
