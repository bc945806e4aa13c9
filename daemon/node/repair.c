#include "daemon/node/repair.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "daemon/store/files.h"
#include "schema/snapshot.h"

static const double REWRITE_EVERY_S = 10; /* after a failure, since it copies the whole database */

static void give_up(gt_node *node, const char *cause, const char *remedy)
{
    gt_error problem;
    gt_error_set(&problem, "%s, so nothing more is stored; %s", cause, remedy);
    gt_store_stop_writing(node->store, problem.message);
    gt_problems_set(&node->problems, GT_PROBLEM_DATABASE, problem.message);
    node->database_lost = true;
}

static void write_again(gt_node *node)
{
    if (gt_now() < node->rewrite_after)
        return;
    gt_error error;
    if (gt_store_move(node->store, node->database, &error)) {
        node->database_moves++;
        gt_problems_clear(&node->problems, GT_PROBLEM_DATABASE);
        gt_warn("%s or its log was deleted, and is written again with nothing lost; to start "
                "afresh, stop gputuned first",
                node->database);
        return;
    }
    node->rewrite_after = gt_now() + REWRITE_EVERY_S;
    gt_error_set(&error,
                 "%s or its log was deleted, and is lost if gputuned stops before it can write it "
                 "again: %s",
                 node->database, error.message);
    gt_problems_set(&node->problems, GT_PROBLEM_DATABASE, error.message);
}

static void make_way(gt_node *node, gt_files_state state)
{
    char *aside = gt_format("%s.replaced-%lld", node->database, (long long)time(NULL));
    bool saved = state == GT_FILES_REPLACED && gt_store_move(node->store, aside, NULL);
    if (!saved)
        gt_store_remove_log(node->store);
    char *cause = gt_format("%s was replaced while gputuned ran", node->database);
    char *remedy = gt_format("restart gputuned to use the new file%s%s",
                             saved ? ". The former database is in " : "", saved ? aside : "");
    give_up(node, cause, remedy);
    free(remedy);
    free(cause);
    free(aside);
}

void gt_repair_database(gt_node *node)
{
    if (node->database_lost)
        return;
    gt_error error;
    bool locked = gt_claim_renew(&node->claim.state, node->settings.socket, &error);
    gt_files_state state = gt_store_check_files(node->store);
    if (state == GT_FILES_REPLACED || state == GT_FILES_OVERWRITTEN)
        make_way(node, state);
    else if (!locked && node->claim.state.taken)
        give_up(node, error.message, "restart gputuned on a folder of its own");
    else if (state == GT_FILES_DELETED)
        write_again(node);
}

/* Applications know only the socket. Without the link they compile for themselves. */
static bool link_cache(const gt_node *node, gt_error *error)
{
    char *link = gt_format("%s" GT_CACHE_SUFFIX, node->settings.socket);
    char target[PATH_MAX] = "";
    if (readlink(link, target, sizeof target - 1) > 0 && strcmp(target, node->cache_dir) != 0)
        unlink(link);
    bool linked =
        symlink(node->cache_dir, link) == 0 || errno == EEXIST ||
        gt_fail(error, "cannot link %s to the compiled kernels: %s", link, strerror(errno));
    free(link);
    return linked;
}

void gt_repair_folders(gt_node *node)
{
    gt_error error;
    if (gt_make_folder(node->cache_dir, &error) && gt_make_folder(node->log_dir, &error))
        gt_problems_clear(&node->problems, GT_PROBLEM_FOLDERS);
    else
        gt_problems_set(&node->problems, GT_PROBLEM_FOLDERS, error.message);

    if (gt_claim_renew(&node->claim.socket, node->settings.socket, &error) &&
        link_cache(node, &error))
        gt_problems_clear(&node->problems, GT_PROBLEM_SOCKET_FOLDER);
    else
        gt_problems_set(&node->problems, GT_PROBLEM_SOCKET_FOLDER, error.message);
}
