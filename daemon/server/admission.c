#include "daemon/server/admission.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "daemon/base/util.h"

/* Descriptors are left for runners and the store, whatever the clients do. */
enum { SPARE_DESCRIPTORS = 256 };

static int affordable(int connections)
{
    rlim_t wanted = (rlim_t)connections + SPARE_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted)
        return connections;
    struct rlimit raised = {limit.rlim_max < wanted ? limit.rlim_max : wanted, limit.rlim_max};
    int available = (int)(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur;
    int left = available > 2 * SPARE_DESCRIPTORS ? available - SPARE_DESCRIPTORS : available / 2;
    return left < connections ? left : connections;
}

void gt_admission_open(gt_admission *admission, int wanted)
{
    *admission = (gt_admission){.limit = affordable(wanted)};
}

static bool has_room(const gt_admission *admission, const gt_caller *caller, int own,
                     gt_error *error)
{
    int limit = admission->limit;
    int reserved = limit / 16;
    if (!caller->is_operator && own >= limit / 2)
        return gt_fail(error, "a user may have %d connections, and uid %u has; close some",
                       limit / 2, caller->uid);
    if (admission->taken >= limit)
        return gt_fail(error, "the daemon takes at most %d connections; try again later", limit);
    return caller->is_operator || admission->taken < limit - reserved ||
           gt_fail(error, "the last %d of %d connections are for operators; try again later",
                   reserved, limit);
}

gt_account *gt_admission_admit(gt_admission *admission, const gt_caller *caller, gt_error *error)
{
    gt_account *account = LIST_FIRST(&admission->accounts);
    while (account && account->uid != caller->uid)
        account = LIST_NEXT(account, link);
    if (!has_room(admission, caller, account ? account->connections : 0, error))
        return NULL;
    if (!account) {
        account = gt_alloc(sizeof *account);
        account->uid = caller->uid;
        LIST_INSERT_HEAD(&admission->accounts, account, link);
    }
    account->connections++;
    admission->taken++;
    return account;
}

void gt_admission_release(gt_admission *admission, gt_account *account)
{
    admission->taken--;
    if (--account->connections > 0)
        return;
    LIST_REMOVE(account, link);
    free(account);
}
