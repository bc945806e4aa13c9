#include "client/tunectl/cli/options.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/compare/difference.h"
#include "schema/choices.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_DURATION_S = 365 * 24 * 3600 };
enum { WORD = 1, FIRST_FLAG = 256 }; /* what getopt_long returns */

/* As the engines spell them. */
static const struct {
    const char *name;
    int id;
} ALIASES[] = {{"tp-size", GT_OPT_TP},
               {"tensor-parallel-size", GT_OPT_TP},
               {"ep-size", GT_OPT_EP},
               {"expert-parallel-size", GT_OPT_EP},
               {"model-path", GT_OPT_MODEL}};

const gt_option gt_options[GT_OPTION_COUNT] = {
    [GT_OPT_WAIT] = {"wait", NULL, "follow the job and print its results", GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_VERBOSE] = {"verbose", NULL, "print the winning configs too, or keep an engine's logs",
                        GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_DRY_RUN] = {"dry-run", NULL,
                        "list the shapes, and the files that would result; queue nothing",
                        GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_BUDGET] = {"budget", "TIME",
                       "cap the whole job's search, such as 90s or 2m; duels always finish",
                       GT_TAKES_DURATION, 0, 0},
    [GT_OPT_TRIALS] = {"trials", "N", "cap the whole job's search at N pairs of shape and config",
                       GT_TAKES_INTEGER, 1, INT32_MAX},
    [GT_OPT_SHARE] = {"share", NULL, "run even while other processes compute on the GPU",
                      GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_SEED] = {"seed", "N", "make the search's random choices repeatable", GT_TAKES_INTEGER,
                     0, INT64_MAX},
    [GT_OPT_ALL] = {"all", NULL,
                    "in place of OP: every op that lists its shapes, as captured ones do",
                    GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_EXPLORE] = {"explore", NULL, "also try configs that an op's list leaves out",
                        GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_TAG] = {"tag", "TEXT", "a label for this run, such as a date or a commit",
                    GT_TAKES_TEXT, 0, 0},
    [GT_OPT_BASELINE] = {"baseline", "TAG", "compare with the run that has this tag", GT_TAKES_TEXT,
                         0, 0},
    [GT_OPT_FAIL_OVER] =
        {"fail-over", "PERCENT",
         "exit with 5 if a time rose by more than this, such as 3%, and by more than the noise",
         GT_TAKES_PERCENT, 0, 0},
    [GT_OPT_CSV] = {"csv", "[FILE]",
                    "write one row for each figure, to FILE or else to standard output",
                    GT_TAKES_OUTPUT, 0, 0},
    [GT_OPT_OUTPUT] = {"output", "FILE", "write to FILE, which readers never see half written",
                       GT_TAKES_TEXT, 0, 0},
    [GT_OPT_REGIME] = {"regime", "NAME", "rested or sustained, if not the op's present one",
                       GT_TAKES_TEXT, 0, 0},
    [GT_OPT_CHANGES] = {"changes", NULL,
                        "with --json: list every change of winner, as the table does",
                        GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_UNDO] = {"undo", NULL, "put back the winner that the last rollback displaced",
                     GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_CONFIG] = {"config", "CONFIG", "your own config, as 'NAME=VALUE ...' or a JSON object",
                       GT_TAKES_TEXT, 0, 0},
    [GT_OPT_CHECK] = {"check", "DIR",
                      "validate the op in DIR, or each in DIR/*, and compile its default",
                      GT_TAKES_TEXT, 0, 0},
    [GT_OPT_ARCH] = {"arch", "ARCH", "with --check: compile for this architecture (else sm_90a)",
                     GT_TAKES_TEXT, 0, 0},
    [GT_OPT_TRITON] = {"triton", NULL, "write a Triton kernel in Python, not a .cu file",
                       GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_SHAPES] = {"shapes", "FILE.csv",
                       "read shapes from a file with one column per axis ('-' is standard input)",
                       GT_TAKES_TEXTS, 0, 0},
    [GT_OPT_MODEL] = {"model", "PATH",
                      "take the axes from a config.json, a model's folder, or its name in the "
                      "Hugging Face cache",
                      GT_TAKES_TEXT, 0, 0},
    [GT_OPT_TP] = {"tp", "N,...", "with --model: tensor-parallel sizes, which divide each expert",
                   GT_TAKES_TEXT, 0, 0},
    [GT_OPT_EP] = {"ep", "N,...",
                   "with --model: expert-parallel sizes, which divide the number of experts",
                   GT_TAKES_TEXT, 0, 0},
    [GT_OPT_ENGINE] = {"engine", "NAME", "vllm (the default) or sglang", GT_TAKES_TEXT, 0, 0},
    [GT_OPT_LOAD] =
        {"load", "LOAD",
         "throughput, one_user, 32_users, or REQUESTS,PROMPT,OUTPUT in tokens; may be repeated",
         GT_TAKES_TEXTS, 0, 0},
    [GT_OPT_ROUNDS] = {"rounds", "N", "start each side N times (else 2)", GT_TAKES_INTEGER, 1,
                       GT_MAX_ROUNDS},
    [GT_OPT_REPEATS] = {"repeats", "N", "time each load N times in each start (else 3)",
                        GT_TAKES_INTEGER, 2, GT_MAX_REPEATS},
    [GT_OPT_SHARD] = {"shard", "I/N", "take only part I of N of the shapes; count from 0 or from 1",
                      GT_TAKES_TEXT, 0, 0},
    [GT_OPT_FORMAT] = {"format", "NAME", "vllm, sglang, mori or gputune", GT_TAKES_TEXT, 0, 0},
    [GT_OPT_ALLOW_PARTIAL] = {"allow-partial", NULL,
                              "also write tables that lack some of the sweep's token counts",
                              GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_FORCE] = {"force", NULL, "overwrite others' tables, and write rows of another Triton",
                      GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_TARGET] = {"target", "NAME", "the kind of device, such as 'NVIDIA H200'", GT_TAKES_TEXT,
                       0, 0},
    [GT_OPT_SOCKET] = {"socket", "PATH",
                       "the daemon's socket (else $GPUTUNE_SOCKET, else /run/gputune/socket)",
                       GT_TAKES_TEXT, 0, 0},
    [GT_OPT_LOCAL] = {"local", "STATE_DIR",
                      "run a private daemon for this command, with its results in STATE_DIR",
                      GT_TAKES_TEXT, 0, 0},
    [GT_OPT_OPS] = {"ops", "DIR", "with --local: also load DIR/*/op.json; may be repeated",
                    GT_TAKES_TEXTS, 0, 0},
    [GT_OPT_JSON] = {"json", NULL, "print one JSON value, for scripts", GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_HELP] = {"help", NULL, "show help; after a command, with its examples",
                     GT_TAKES_NOTHING, 0, 0},
    [GT_OPT_VERSION] = {"version", NULL, "show the version", GT_TAKES_NOTHING, 0, 0},
};

static double unit_seconds(const char *unit, size_t length)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ms", 1e-3}, {"s", 1},    {"sec", 1},  {"m", 60},
                 {"min", 60},  {"h", 3600}, {"d", 86400}};
    for (size_t i = 0; i < GT_COUNT(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(units[i].name, unit, length) == 0)
            return units[i].seconds;
    return 0;
}

bool gt_parse_duration(const char *text, double *seconds)
{
    double total = 0;
    for (const char *at = text; *at; at += strspn(at, " ")) {
        char *end = NULL;
        double number = strtod(at, &end);
        if (end == at || end != at + strspn(at, "0123456789."))
            return false;
        const char *unit = end + strspn(end, " ");
        size_t length = strcspn(unit, "0123456789. ");
        double scale = at == text && !*unit ? 1 : unit_seconds(unit, length);
        if (scale == 0)
            return false;
        total += number * scale;
        at = unit + length;
    }
    *seconds = total;
    return total > 0 && total <= MAX_DURATION_S;
}

/* Without its sign, 0.03 could be meant either way, so only whole percents may do without. */
static bool parse_percent(const char *text, double *fraction)
{
    char *end = NULL;
    double percent = strtod(text, &end);
    *fraction = percent / 100;
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    return *end ? strcmp(end + strspn(end, " "), "%") == 0 : percent == 0 || percent >= 1;
}

static bool refuse_unknown(const char *word, gt_error *error)
{
    char name[64];
    int dashes = word[1] == '-' ? 2 : 1;
    gt_copy(name, sizeof name, word + dashes);
    name[strcspn(name, "=")] = '\0';
    gt_choices choices = {.typed = name};
    for (int id = 0; id < GT_OPTION_COUNT; id++)
        gt_choices_offer(&choices, gt_options[id].name);
    if (*choices.nearest)
        return gt_fail(error, "unknown option '%.*s%s'; did you mean --%s?", dashes, word, name,
                       choices.nearest);
    return gt_fail(error, "unknown option '%.*s%s'; 'tunectl help COMMAND' lists the options",
                   dashes, word, name);
}

static bool read_value(const gt_option *option, const char *text, gt_option_value *value,
                       gt_error *error)
{
    if (option->kind == GT_TAKES_DURATION && !gt_parse_duration(text, &value->seconds))
        return gt_fail(error,
                       "--%s takes a time above zero and up to a year, such as 90s, 2m or "
                       "1h30m, not '%.80s'",
                       option->name, text);
    if (option->kind == GT_TAKES_INTEGER &&
        (!gt_parse_int(text, &value->integer) || value->integer < option->min ||
         value->integer > option->max))
        return gt_fail(error,
                       "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%.80s'",
                       option->name, option->min, option->max, text);
    if (option->kind == GT_TAKES_PERCENT && !parse_percent(text, &value->fraction))
        return gt_fail(error, "--%s takes a percentage, such as 3%% or 0.5%%, not '%.80s'",
                       option->name, text);
    if (value->count > 0 && option->kind != GT_TAKES_TEXTS && strcmp(text, value->text) != 0)
        return gt_fail(error, "--%s is given twice, as '%.200s' and '%.200s'; keep one",
                       option->name, value->text, text);
    value->texts = gt_must(reallocarray(value->texts, value->count + 1, sizeof(const char *)));
    value->texts[value->count++] = text;
    value->text = text;
    return true;
}

/* Whether the word after an option that can do without a file names one, not the op or an axis. */
static bool names_output(const char *word, const gt_arguments *arguments)
{
    if (strncmp(word, "--", 2) == 0)
        return false;
    return strpbrk(word, "/.") || strcmp(word, "-") == 0 ||
           (arguments->word_count > 0 && !strchr(word, '='));
}

/* `next` is the word after the option, or NULL. */
static bool read_option(gt_option_id id, const char *next, gt_arguments *arguments, gt_error *error)
{
    const gt_option *option = &gt_options[id];
    const char *text = optarg;
    if (option->kind == GT_TAKES_NOTHING) {
        arguments->options[id].count++;
        return !text || gt_fail(error, "--%s takes no value", option->name);
    }
    bool output = option->kind == GT_TAKES_OUTPUT;
    if (!text && next && (output ? names_output(next, arguments) : strncmp(next, "--", 2) != 0)) {
        text = next;
        optind++;
    }
    if (!text && output)
        text = "-";
    if (!text || !*text)
        return gt_fail(error, "--%s needs a value: --%s %s", option->name, option->name,
                       option->placeholder);
    return read_value(option, text, &arguments->options[id], error);
}

/* Every value is optional to getopt, which would else take the next option for a forgotten one. */
static void list_flags(struct option *flags)
{
    for (int id = 0; id < GT_OPTION_COUNT; id++)
        *flags++ = (struct option){gt_options[id].name, optional_argument, NULL, FIRST_FLAG + id};
    for (size_t i = 0; i < GT_COUNT(ALIASES); i++)
        *flags++ =
            (struct option){ALIASES[i].name, optional_argument, NULL, FIRST_FLAG + ALIASES[i].id};
}

static void add_word(gt_arguments *arguments, const char *word)
{
    if (arguments->command)
        arguments->words[arguments->word_count++] = word;
    else
        arguments->command = word;
}

bool gt_arguments_parse(int argc, const char *const *argv, gt_arguments *arguments, gt_error *error)
{
    /* Words stay in their order, and a negative number is a word. */
    static const char letters[] = "-:h::0::1::2::3::4::5::6::7::8::9::";
    struct option flags[GT_OPTION_COUNT + GT_COUNT(ALIASES) + 1] = {0};
    list_flags(flags);
    *arguments = (gt_arguments){.words = gt_alloc_array(argc, sizeof(const char *))};
    optind = 0;
    for (int at = 1;; at = optind) {
        int which = 0;
        int flag = getopt_long(argc, (char *const *)argv, letters, flags, &which);
        if (flag == -1)
            break;
        /* An abbreviation would stop working as soon as an option is added. */
        bool whole = flag >= FIRST_FLAG && strcspn(argv[at] + 2, "=") == strlen(flags[which].name);
        if (flag == WORD || (flag >= '0' && flag <= '9'))
            add_word(arguments, argv[at]);
        else if (!whole && (flag != 'h' || optarg))
            return refuse_unknown(argv[at], error);
        else if (!read_option(whole ? flag - FIRST_FLAG : GT_OPT_HELP,
                              optind < argc ? argv[optind] : NULL, arguments, error))
            return false;
    }
    while (optind < argc)
        add_word(arguments, argv[optind++]);
    return true;
}

void gt_arguments_free(gt_arguments *arguments)
{
    for (int id = 0; id < GT_OPTION_COUNT; id++)
        free(arguments->options[id].texts);
    free(arguments->words);
    *arguments = (gt_arguments){0};
}

bool gt_given(const gt_arguments *arguments, gt_option_id id)
{
    return arguments->options[id].count > 0;
}
