/* The command line: options anywhere, and the words between them. */
#pragma once

#include <stdint.h>

#include "schema/util/error.h"

typedef enum {
    GT_OPT_WAIT,
    GT_OPT_VERBOSE,
    GT_OPT_DRY_RUN,
    GT_OPT_BUDGET,
    GT_OPT_TRIALS,
    GT_OPT_SHARE,
    GT_OPT_SEED,
    GT_OPT_ALL,
    GT_OPT_EXPLORE,
    GT_OPT_TAG,
    GT_OPT_BASELINE,
    GT_OPT_FAIL_OVER,
    GT_OPT_CSV,
    GT_OPT_OUTPUT,
    GT_OPT_REGIME,
    GT_OPT_CHANGES,
    GT_OPT_UNDO,
    GT_OPT_CONFIG,
    GT_OPT_CHECK,
    GT_OPT_ARCH,
    GT_OPT_TRITON,
    GT_OPT_SHAPES,
    GT_OPT_MODEL,
    GT_OPT_TP,
    GT_OPT_EP,
    GT_OPT_ENGINE,
    GT_OPT_LOAD,
    GT_OPT_ROUNDS,
    GT_OPT_REPEATS,
    GT_OPT_SHARD,
    GT_OPT_FORMAT,
    GT_OPT_ALLOW_PARTIAL,
    GT_OPT_FORCE,
    GT_OPT_TARGET,
    GT_OPT_SOCKET, /* from here on they go with every command */
    GT_OPT_LOCAL,
    GT_OPT_OPS,
    GT_OPT_JSON,
    GT_OPT_HELP,
    GT_OPT_VERSION,
    GT_OPTION_COUNT,
    GT_FIRST_GLOBAL_OPTION = GT_OPT_SOCKET,
} gt_option_id;

#define GT_OPTION_BIT(id) (UINT64_C(1) << (id))

typedef enum {
    GT_TAKES_NOTHING,
    GT_TAKES_TEXT,
    GT_TAKES_TEXTS, /* may be repeated */
    GT_TAKES_DURATION,
    GT_TAKES_INTEGER,
    GT_TAKES_PERCENT,
    GT_TAKES_OUTPUT, /* a file, or "-" for standard output, which is also what none means */
} gt_option_kind;

typedef struct {
    const char *name;
    const char *placeholder;
    const char *summary;
    gt_option_kind kind;
    int64_t min, max; /* of an integer */
} gt_option;

extern const gt_option gt_options[GT_OPTION_COUNT];

typedef struct {
    int count; /* 0 if the option is absent */
    const char **texts;
    const char *text; /* the last of `texts`, or NULL */
    int64_t integer;
    double seconds;
    double fraction; /* of a percentage */
} gt_option_value;

typedef struct {
    gt_option_value options[GT_OPTION_COUNT];
    const char *command; /* the first word, or NULL */
    const char **words;  /* those after it */
    int word_count;
} gt_arguments;

/* The result points into `argv`, whose first entry is the program. Free it even on failure. */
bool gt_arguments_parse(int argc, const char *const *argv, gt_arguments *arguments,
                        gt_error *error);
void gt_arguments_free(gt_arguments *arguments);
bool gt_given(const gt_arguments *arguments, gt_option_id id);

/* Reads "90s", "2m", "1h30m", "1.5h", "500ms" or a bare number of seconds, all above zero. */
bool gt_parse_duration(const char *text, double *seconds);
