#include "client/tunectl/compare/loads.h"

#include <stdlib.h>
#include <string.h>

#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_REQUESTS = 65536, MAX_TOKENS = 1 << 26 };

const gt_load gt_standard_loads[GT_STANDARD_LOADS] = {
    {"throughput", 128, 1000, 50},
    {"one_user", 1, 1000, 128},
    {"32_users", 32, 128, 128},
};

static bool read_count(char **rest, int64_t *count)
{
    const char *word = strsep(rest, ",");
    return word && gt_parse_int(word + strspn(word, " "), count) && *count >= 1;
}

bool gt_load_parse(const char *text, gt_load *load, gt_error *error)
{
    for (int i = 0; i < GT_STANDARD_LOADS; i++) {
        *load = gt_standard_loads[i];
        if (gt_equal_nocase(text, load->name))
            return true;
    }
    char *words = gt_format("%s", text);
    char *rest = words;
    bool read = read_count(&rest, &load->requests) && read_count(&rest, &load->prompt_tokens) &&
                read_count(&rest, &load->output_tokens) && !rest;
    free(words);
    if (!read)
        return gt_fail(error,
                       "--load takes throughput, one_user, 32_users, or the counts of requests, "
                       "prompt tokens and output tokens, such as 16,2000,200; not '%.80s'",
                       text);
    double tokens = (double)load->prompt_tokens + (double)load->output_tokens;
    if (load->requests > MAX_REQUESTS || (double)load->requests * tokens > MAX_TOKENS)
        return gt_fail(error, "--load %.80s: a load may have %d requests and %d tokens in all",
                       text, MAX_REQUESTS, MAX_TOKENS);
    load->name[0] = '\0';
    gt_append(load->name, sizeof load->name, "%d,%d,%d", (int)load->requests,
              (int)load->prompt_tokens, (int)load->output_tokens);
    return true;
}
