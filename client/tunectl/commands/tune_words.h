/* What people type after `tune`, brought to the form "OP[,OP...] [TABLE] AXIS=V...". */
#pragma once

#include "client/tunectl/cli/session.h"

typedef struct {
    gt_arguments arguments; /* the command's, with other words */
    char *ops, *table;
} gt_tune_words;

/* Picks the table's name out of a line of an engine's log. If no op is named, chooses those that
 * the installed engines use, and says so. Free `words` even on failure. */
gt_exit gt_tune_words_read(gt_session *session, gt_tune_words *words);
void gt_tune_words_free(gt_tune_words *words);
