#include "daemon/server/access.h"

bool gt_access_allows(gt_access access, const gt_caller *caller, const char *action,
                      gt_error *error)
{
    switch (access) {
    case GT_ACCESS_READ:
    case GT_ACCESS_QUOTA:
    case GT_ACCESS_OWNER:
        return true;
    case GT_ACCESS_OPERATOR:
        return caller->is_operator ||
               gt_fail(error,
                       "permission denied: %s needs an operator, and uid %u is not one; see the "
                       "daemon's setting operators",
                       action, caller->uid);
    case GT_ACCESS_NOBODY:
        break;
    }
    return gt_fail(error, "bug: %s has no access class, so nobody may call it", action);
}
