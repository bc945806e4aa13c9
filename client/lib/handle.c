#include "client/lib/handle.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "schema/util/text.h"

/* Absolute, because the program may change its directory later. */
static bool set_paths(gputune *gt, const char *socket)
{
    if (socket[0] != '/' && getcwd(gt->socket, sizeof gt->socket))
        gt_append(gt->socket, sizeof gt->socket, "/");
    const char *cache = secure_getenv("GPUTUNE_CACHE_DIR");
    return gt_append(gt->socket, sizeof gt->socket, "%s", socket) &&
           (cache && *cache ? gt_copy(gt->cache_dir, sizeof gt->cache_dir, cache)
                            : gt_append(gt->cache_dir, sizeof gt->cache_dir,
                                        "%s" GT_CACHE_THROUGH_LINK, gt->socket)) &&
           gt_append(gt->mapping.path, sizeof gt->mapping.path, "%s" GT_SNAPSHOT_SUFFIX,
                     gt->socket);
}

int gputune_open(const char *socket_path, unsigned flags, gputune **gt)
{
    if (!gt)
        return GPUTUNE_INVALID;
    *gt = NULL;
    if (flags & ~(unsigned)(GPUTUNE_TUNE_MISSES | GPUTUNE_TUNE_DISTANT) ||
        (socket_path && !*socket_path))
        return GPUTUNE_INVALID;
    if (!socket_path)
        socket_path = secure_getenv("GPUTUNE_SOCKET");
    if (!socket_path || !*socket_path)
        socket_path = GT_DEFAULT_SOCKET;
    gputune *opened = calloc(1, sizeof *opened);
    if (!opened)
        return GPUTUNE_NO_MEMORY;
    if (!set_paths(opened, socket_path)) {
        free(opened);
        return GPUTUNE_INVALID;
    }
    opened->flags = flags;
    gt_mapping_start(&opened->mapping);
    *gt = opened;
    return GPUTUNE_OK;
}

void gputune_close(gputune *gt)
{
    if (!gt)
        return;
    for (int i = 0; i < GT_TABLE_LISTS; i++) {
        for (gputune_table *table = gt->tables[i], *next; table; table = next) {
            next = table->next;
            free(table);
        }
    }
    gt_mapping_close(&gt->mapping);
    free(gt);
}

const char *gputune_socket(const gputune *gt)
{
    return gt ? gt->socket : "";
}

const char *gputune_cache_dir(const gputune *gt)
{
    return gt ? gt->cache_dir : "";
}

int gputune_freeze(gputune *gt)
{
    if (!gt)
        return GPUTUNE_INVALID;
    gt_mapping_freeze(&gt->mapping);
    return GPUTUNE_OK;
}

int gputune_thaw(gputune *gt)
{
    if (!gt)
        return GPUTUNE_INVALID;
    gt_mapping_thaw(&gt->mapping);
    return GPUTUNE_OK;
}

uint64_t gputune_generation(gputune *gt)
{
    if (!gt)
        return 0;
    gt_mapping_poll(&gt->mapping, gt_reading_start(&gt->mapping).state);
    gt_reading reading;
    do
        reading = gt_reading_start(&gt->mapping);
    while (!gt_reading_holds(&gt->mapping, &reading));
    return gt_state_known(reading.state) ? reading.generation : 0;
}

const char *gputune_strerror(int code)
{
    static const char *const sentences[] = {
        [GPUTUNE_OK] = "success",
        [GPUTUNE_MISS] = "no winner for this shape",
        [GPUTUNE_INVALID] = "invalid argument (a shape is 'AXIS=VALUE ...', with each axis once)",
        [GPUTUNE_NO_MEMORY] = "out of memory or file descriptors",
        [GPUTUNE_NO_DAEMON] = "gputuned is not running on this socket, or hung up",
        [GPUTUNE_TIMEOUT] = "gputuned did not answer in time",
        [GPUTUNE_REFUSED] = "gputuned refused the request",
        [GPUTUNE_PROTOCOL] = "what answered on this socket is not gputuned",
        [GPUTUNE_DENIED] = "no permission to use the socket of gputuned",
        [GPUTUNE_FAILED] = "the tuning job failed or was cancelled",
    };
    return code >= 0 && (size_t)code < GT_COUNT(sentences) ? sentences[code] : "unknown code";
}
