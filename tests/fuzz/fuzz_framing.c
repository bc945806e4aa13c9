/* The bytes of one connection. However they are cut into reads, the responses are the same, and
 * each is one line that a client can read. The first byte sets the size of a read. */
#include <string.h>

#include "client/lib/reply.h"
#include "daemon/base/json_out.h"
#include "daemon/base/lines.h"
#include "daemon/server/envelope.h"
#include "schema/util/text.h"
#include "tests/fuzz/fuzz.h"

/* Stands for so many bytes that a few more make the line too long. */
enum { FLOOD = 0xfe, FLOOD_SIZE = GT_MAX_LINE - 16, MAX_FLOODS = 2 };

static cJSON *echo(const char *line, size_t length)
{
    cJSON *response = NULL;
    cJSON *request = gt_envelope_open(line, length, &response);
    if (request)
        response = gt_envelope_result(gt_json_get(request, "id"), cJSON_CreateTrue());
    cJSON_Delete(request);
    return response;
}

static uint64_t answer(gt_lines *lines, uint64_t hash)
{
    const char *line;
    size_t length;
    for (gt_line_status status; (status = gt_lines_next(lines, &line, &length)) != GT_LINE_NONE;) {
        bool ready = status == GT_LINE_READY;
        REQUIRE(!ready || (length <= GT_MAX_LINE && !memchr(line, '\n', length)));
        char *text = gt_print_json(ready ? echo(line, length)
                                         : gt_envelope_error(NULL, GT_RPC_REQUEST, "too long"));
        cJSON *parsed = gt_parse_stored(text);
        const char *end = gt_skip_json(text);
        REQUIRE(parsed && end && !*end && !strchr(text, '\n'));
        hash = gt_hash(hash, text, strlen(text));
        cJSON_Delete(parsed);
        free(text);
    }
    return hash;
}

static uint64_t converse(const uint8_t *data, size_t size, size_t read_size)
{
    static char flood[FLOOD_SIZE];
    gt_lines lines = {0};
    uint64_t hash = GT_HASH_START;
    int floods = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == FLOOD && floods++ < MAX_FLOODS)
            gt_lines_add(&lines, flood, sizeof flood);
        else
            gt_lines_add(&lines, (const char *)data + i, 1);
        if ((i + 1) % read_size == 0)
            hash = answer(&lines, hash);
    }
    gt_lines_add(&lines, "\n", 1);
    hash = answer(&lines, hash);
    REQUIRE(lines.capacity == 0);
    return hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0)
        REQUIRE(converse(data + 1, size - 1, data[0] % 32 + 1) ==
                converse(data + 1, size - 1, SIZE_MAX));
    return 0;
}
