#include "client/tunectl/commands/commands.h"

#include <string.h>

#include "schema/choices.h"
#include "schema/util/memory.h"

#define TAKES(option) GT_OPTION_BIT(GT_OPT_##option)

const gt_command gt_commands[] = {
    {.name = "tune",
     .usage = "[OP] AXIS=V[,V...]",
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(WAIT) | TAKES(VERBOSE) | TAKES(DRY_RUN) | TAKES(BUDGET) | TAKES(TRIALS) |
                TAKES(SHARE) | TAKES(SEED) | TAKES(ALL) | TAKES(EXPLORE) | TAKES(SHAPES) |
                TAKES(MODEL) | TAKES(TP) | TAKES(EP) | TAKES(SHARD) | TAKES(TARGET),
     .run = gt_run_tune,
     .summary = "find the fastest config for each shape",
     .details =
         "Tunes every combination of the values. A bucket axis that is left out takes the "
         "op's sweep; 'tunectl ops OP' shows the axes. A config replaces the one in use "
         "only by beating it in a duel. With --local, tune always waits. Several ops, as OP,OP, "
         "get a job each, on the same shapes. With --model and no op, it tunes what the installed "
         "engine uses. The engine's 'Config file not found' line, or the name in it, can stand for "
         "the axes.",
     .examples = {"tune fused_moe experts=8 topk=2 hidden=4096 intermediate=7168 dtype=bf16 --wait",
                  "--local state tune cpu_gemm m=1,16,64 n=256 k=256 --budget 10s",
                  "tune cpu_gemm --shapes shapes.csv --dry-run",
                  "tune vllm_moe --model ./Mixtral-8x7B --tp 2,4,8 --wait"}},
    {.name = "get",
     .usage = "OP AXIS=V...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET),
     .run = gt_run_get,
     .summary = "show the config that is served for a shape",
     .details = "Matches the bucket axis as a lookup from libgputune does. Exits with 3 if there "
                "is no winner.",
     .examples = {"get fused_moe tokens=100 experts=8 topk=2 hidden=4096 intermediate=7168",
                  "get cpu_gemm m=50 n=256 k=256 --json"}},
    {.name = "list",
     .usage = "[OP [AXIS=V[,V...]...]]",
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET),
     .run = gt_run_list,
     .summary = "show all winners, or those of one op",
     .details = "Axes keep the winners that have those values.",
     .examples = {"list", "list cpu_gemm m=16,64", "list fused_moe --target 'NVIDIA H200'"}},
    {.name = "history",
     .usage = "OP [AXIS=V[,V...]...]",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET) | TAKES(REGIME) | TAKES(CHANGES),
     .run = gt_run_history,
     .summary = "show the duels and changes of winner, oldest first",
     .details = "A whole shape must match exactly, bucket axis included. Fewer axes, or lists of "
                "values, show every shape that has those values.",
     .examples = {"history cpu_gemm m=64 n=256 k=256", "history cpu_gemm n=256"}},
    {.name = "pin",
     .usage = "OP AXIS=V...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET) | TAKES(CONFIG) | TAKES(SHARE),
     .run = gt_run_pin,
     .summary = "keep a shape's winner, whatever later tuning finds",
     .details =
         "The shape must match exactly. A pinned winner is still checked, and withheld if "
         "it fails. With --config, it pins that config instead, once it has passed its checks.",
     .examples = {"pin cpu_gemm m=64 n=256 k=256",
                  "pin my_op tokens=64 hidden=4096 --config 'block_m=32 stages=3'"}},
    {.name = "unpin",
     .usage = "OP AXIS=V...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET),
     .run = gt_run_unpin,
     .summary = "let tuning replace a pinned winner again",
     .details = "The config stays until it loses a duel.",
     .examples = {"unpin cpu_gemm m=64 n=256 k=256"}},
    {.name = "rollback",
     .usage = "OP AXIS=V...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET) | TAKES(UNDO),
     .run = gt_run_rollback,
     .summary = "go back to a shape's previous winner, and pin it",
     .details = "Each rollback goes one further back, as far as the default. Configs that failed "
                "their check come last. Each --undo goes one forward again.",
     .examples = {"rollback cpu_gemm m=64 n=256 k=256",
                  "rollback cpu_gemm m=64 n=256 k=256 --undo"}},
    {.name = "forget",
     .usage = "OP AXIS=V...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET),
     .run = gt_run_forget,
     .summary = "remove a shape's winner",
     .details = "The shape must match exactly. Its history stays, and rollback undoes this.",
     .examples = {"forget cpu_gemm m=16 n=256 k=256"}},
    {.name = "challenge",
     .usage = "OP AXIS=V[,V...]...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(CONFIG) | TAKES(TARGET) | TAKES(SHARE),
     .run = gt_run_challenge,
     .summary = "put a config of your own up for a duel",
     .details = "Needs --config, and always waits. The config replaces the one in use only if it "
                "passes its checks and wins. Exits with 1 if it fails a check.",
     .examples = {"challenge my_op tokens=16,64 hidden=4096 --config 'block_m=32 stages=3'"}},
    {.name = "recheck",
     .usage = "[OP]",
     .max_words = 1,
     .options = TAKES(WAIT) | TAKES(VERBOSE) | TAKES(SHARE),
     .run = gt_run_recheck,
     .summary = "check and time the winners again, as after an upgrade",
     .details = "Each winner has to pass its check, and to hold against the default in a duel. "
                "That renews stale and withheld winners. With --local, recheck always waits.",
     .examples = {"recheck", "recheck fused_moe --wait"}},
    {.name = "bench",
     .usage = "[OP [AXIS=V[,V...]...]]",
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(SHAPES) | TAKES(MODEL) | TAKES(TP) | TAKES(EP) | TAKES(TARGET) |
                TAKES(SHARE) | TAKES(TAG) | TAKES(BASELINE) | TAKES(FAIL_OVER) | TAKES(CSV) |
                TAKES(WAIT),
     .run = gt_run_bench,
     .summary = "time what is served, and compare it with an earlier run",
     .details = "Always waits, and replaces no winner. Without shapes it takes all of the op's "
                "winners, and without an op those of every op. Each dtype, regime and target is a "
                "series of its own.",
     .examples = {"bench", "bench fused_moe --tag nightly --fail-over 3%",
                  "bench cpu_gemm m=16,64 n=256 k=256 --csv timings.csv"}},
    {.name = "compare",
     .usage = "--model PATH [-- ENGINE FLAGS]",
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(MODEL) | TAKES(TP) | TAKES(ENGINE) | TAKES(LOAD) | TAKES(ROUNDS) |
                TAKES(REPEATS) | TAKES(SHARE) | TAKES(VERBOSE),
     .run = gt_run_compare,
     .summary = "measure how much faster vLLM or SGLang serves with gputune",
     .details = "Starts the engine as it ships and with the plug-in, in turn, on GPUs that the "
                "daemon reserves. A model without weights gets random ones. The result is stored "
                "for 'tunectl report'. --verbose keeps the engine's logs.",
     .examples = {"compare --model ./Qwen3-30B-A3B",
                  "compare --model ./Qwen3-30B-A3B --engine sglang --tp 2 --load 16,2000,200",
                  "compare --model ./Qwen3-30B-A3B -- --max-model-len 4096"}},
    {.name = "regime",
     .usage = "OP [rested|sustained]",
     .min_words = 1,
     .max_words = 2,
     .run = gt_run_regime,
     .summary = "show or choose how an op is timed",
     .details = "'rested' keeps the GPU below its power cap, as in light serving. 'sustained' "
                "first loads it until its clock settles. The choice is stored, and makes the op's "
                "winners stale until they are re-checked.",
     .examples = {"regime fused_moe sustained"}},
    {.name = "import",
     .usage = "PATH... [AXIS=V...]",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(FORMAT) | TAKES(MODEL) | TAKES(TARGET),
     .run = gt_run_import,
     .summary = "read tables of vLLM, SGLang, MORI or another node",
     .details = "Takes files or folders, and detects the format. An import never displaces a "
                "measured winner: it challenges it at the next tune. The names of vLLM's and "
                "SGLang's tables lack the hidden size and top-k, which --model or axes supply.",
     .examples = {"import ./configs --model ./Mixtral-8x7B",
                  "import E=8,N=1792,device_name=NVIDIA_H200.json hidden=4096 topk=2",
                  "import /shared/winners"}},
    {.name = "export",
     .usage = "DIR [AXIS=V...]",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(FORMAT) | TAKES(TARGET) | TAKES(ALLOW_PARTIAL) | TAKES(FORCE),
     .run = gt_run_export,
     .summary = "write the winners for vLLM, SGLang, MORI or another node",
     .details = "Needs --format. Axes and --target choose among the winners, as when two models "
                "share a file name.",
     .examples = {"export --format vllm ./configs", "export --format sglang ./moe hidden=4096",
                  "export --format gputune /shared/winners"}},
    {.name = "report",
     .usage = "[OP [AXIS=V...]]",
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(TARGET) | TAKES(OUTPUT),
     .run = gt_run_report,
     .summary = "write an HTML page of times, history and failures",
     .details = "The page is one file that needs no network. It shows what was measured most "
                "recently; an op, axes and --target choose something else.",
     .examples = {"report --output report.html", "report fused_moe hidden=4096 --output moe.html"}},
    {.name = "metrics",
     .usage = "",
     .options = TAKES(OUTPUT),
     .run = gt_run_metrics,
     .summary = "print the daemon's state as Prometheus text",
     .examples = {"metrics", "metrics --output /var/lib/prometheus/node-exporter/gputune.prom"}},
    {.name = "backup",
     .usage = "FILE",
     .min_words = 1,
     .max_words = 1,
     .run = gt_run_backup,
     .summary = "save a copy of the database, even while jobs run",
     .details = "Needs an operator. To restore it, start gputuned on a new state folder that "
                "holds FILE as gputune.db.",
     .examples = {"backup gputune-backup.db"}},
    {.name = "jobs",
     .usage = "",
     .run = gt_run_jobs,
     .summary = "show pending and recent jobs",
     .examples = {"jobs", "jobs --json"}},
    {.name = "watch",
     .usage = "JOB",
     .min_words = 1,
     .max_words = 1,
     .options = TAKES(VERBOSE),
     .run = gt_run_watch,
     .summary = "follow a job and show its results",
     .details = "Works for finished jobs too. Ctrl-C stops watching; the job goes on. Exits with 1 "
                "if the job failed in any shape or was cancelled.",
     .examples = {"watch 3"}},
    {.name = "cancel",
     .usage = "JOB",
     .min_words = 1,
     .max_words = 1,
     .run = gt_run_cancel,
     .summary = "stop a job",
     .details = "Shapes that it has finished keep their results.",
     .examples = {"cancel 3"}},
    {.name = "pause",
     .usage = "",
     .run = gt_run_pause,
     .summary = "give the devices back and start no job",
     .details = "Running jobs return to the queue until 'resume' or a restart. Lookups go on.",
     .examples = {"pause"}},
    {.name = "resume",
     .usage = "",
     .run = gt_run_resume,
     .summary = "run jobs again after a pause",
     .examples = {"resume"}},
    {.name = "status",
     .usage = "",
     .run = gt_run_status,
     .summary = "show the daemon, its devices and any problems",
     .examples = {"status", "--socket /tmp/gputune/socket status"}},
    {.name = "doctor",
     .usage = "[OP]",
     .max_words = 1,
     .options = TAKES(SHARE),
     .run = gt_run_doctor,
     .summary = "check the driver, NVRTC, permissions and runners",
     .details = "Says how to fix what it finds. The daemon starts each op's runner as it would for "
                "a job, on a GPU that is free. Exits with 1 if a check failed, and with 4 if no "
                "daemon answers; a private one then makes the other checks.",
     .examples = {"doctor", "doctor vllm_moe --share", "--local state doctor"}},
    {.name = "ops",
     .usage = "[OP]",
     .max_words = GT_ANY_NUMBER,
     .options = TAKES(CHECK) | TAKES(ARCH),
     .run = gt_run_ops,
     .summary = "show the tunable ops, or one op's axes and parameters",
     .details = "--check needs neither a daemon nor a GPU. It picks a shape, unless AXIS=V words "
                "follow. Exits with 2 if an op has errors.",
     .examples = {"ops", "ops fused_moe", "--local state --ops ./my_ops ops",
                  "ops --check my_ops/rmsnorm hidden=8192"}},
    {.name = "new",
     .usage = "NAME",
     .min_words = 1,
     .max_words = 1,
     .options = TAKES(TRITON),
     .run = gt_run_new,
     .summary = "write a working kernel and manifest to start from",
     .details = "Makes the folder NAME, which may be a path. It replaces no file.",
     .examples = {"new my_ops/axpy", "new my_ops/softmax --triton"}},
    {.name = "capture",
     .usage = "DIR -- COMMAND...",
     .min_words = 1,
     .max_words = GT_ANY_NUMBER,
     .run = gt_run_capture,
     .summary = "make ops of the @triton.autotune kernels that a command runs",
     .details = "Runs the command unchanged, and adds an op to DIR for each kernel. Stop a server "
                "with Ctrl-C. 'tune --all' then tunes them. Needs no daemon.",
     .examples = {"capture ./ops -- python train.py", "capture ./ops -- vllm serve ./model"}},
    {.name = "help",
     .usage = "[COMMAND]",
     .max_words = 1,
     .run = gt_run_help,
     .summary = "show a command's options and examples",
     .examples = {"help tune"}},
    {0},
};

const gt_command *gt_command_find(const char *name, gt_error *error)
{
    gt_choices choices = {.typed = name};
    for (const gt_command *command = gt_commands; command->name; command++) {
        if (strcmp(command->name, name) == 0)
            return command;
        gt_choices_offer(&choices, command->name);
    }
    gt_error_set(error, "unknown command '%.80s'; %s", name, gt_choices_advice(&choices));
    return NULL;
}

gt_exit gt_run_help(gt_session *session)
{
    if (session->arguments->word_count == 0) {
        gt_print_overview(&session->out, gt_commands);
        return GT_EXIT_DONE;
    }
    const gt_command *command = gt_command_find(session->arguments->words[0], &session->error);
    if (!command)
        return GT_EXIT_BAD_INPUT;
    gt_print_command_help(&session->out, command);
    return GT_EXIT_DONE;
}
