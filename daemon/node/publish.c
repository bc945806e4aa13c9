#include "daemon/node/publish.h"

#include "daemon/base/util.h"
#include "daemon/node/repair.h"
#include "daemon/store/winners.h"

/* The rows that one change may cost, which keeps a job's cost linear in its shapes. */
enum { ROWS_A_CHANGE = 64 };

bool gt_node_publish(gt_node *node)
{
    gt_repair_database(node);
    gt_claim_renew(&node->claim.socket, node->settings.socket, NULL);
    if (node->database_lost || node->claim.socket.taken)
        return false;
    node->unpublished_changes = 0;
    uint64_t before = gt_publisher_generation(node->publisher);
    gt_error error;
    bool published = gt_publish(node->publisher, &error);
    int64_t count;
    if ((!published || gt_publisher_generation(node->publisher) != before) &&
        gt_store_count_winners(node->store, &count, NULL))
        node->winner_count = count;
    if (!published) {
        gt_error_set(&error, "lookups miss the latest changes, and the daemon keeps trying: %s",
                     error.message);
        gt_problems_set(&node->problems, GT_PROBLEM_SNAPSHOT, error.message);
    } else if (gt_problems_clear(&node->problems, GT_PROBLEM_SNAPSHOT)) {
        gt_warn("lookups see all changes again");
    }
    return published;
}

void gt_node_publish_soon(gt_node *node, int changes)
{
    node->unpublished_changes += changes;
    if (node->unpublished_changes * ROWS_A_CHANGE >= gt_publisher_last_rows(node->publisher))
        gt_node_publish(node);
}
