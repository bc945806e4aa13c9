#include "daemon/base/callers.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

static bool look_up(const char *name, bool group, int64_t *id, gt_error *error)
{
    if (gt_parse_int(name, id))
        return true;
    const struct group *found_group = group ? getgrnam(name) : NULL;
    const struct passwd *found_user = group ? NULL : getpwnam(name);
    if (!found_group && !found_user)
        return gt_fail(error, "operators: there is no %s '%.60s'; name one, or give its number",
                       group ? "group" : "user", name);
    *id = found_group ? found_group->gr_gid : found_user->pw_uid;
    return true;
}

static bool add_one(gt_operators *operators, const cJSON *item, gt_error *error)
{
    const char *name = cJSON_GetStringValue(item);
    bool group = name && name[0] == '@';
    int64_t id = -1;
    if (name && !look_up(name + group, group, &id, error))
        return false;
    if ((!name && !gt_json_int(item, &id)) || id < 0 || id >= UINT32_MAX)
        return gt_fail(error, "operators: each is a user or an @group, by name or number");
    if (operators->count == GT_MAX_OPERATORS)
        return gt_fail(error, "operators takes up to %d entries; use a group", GT_MAX_OPERATORS);
    operators->named[operators->count].id = (id_t)id;
    operators->named[operators->count++].group = group;
    return true;
}

bool gt_operators_add(gt_operators *operators, const cJSON *list, gt_error *error)
{
    if (!cJSON_IsArray(list))
        return gt_fail(error, "operators must be a list such as [\"alice\", 1001, \"@wheel\"]");
    for (const cJSON *item = list->child; item; item = item->next)
        if (!add_one(operators, item, error))
            return false;
    return true;
}

static bool is_named(const gt_operators *operators, id_t id, bool group)
{
    for (int i = 0; i < operators->count; i++)
        if (operators->named[i].id == id && operators->named[i].group == group)
            return true;
    return false;
}

/* The process's own groups as it connected. The user database may be slow, and knows nothing of
 * the groups that a container was given. */
static bool in_named_group(int fd, const gt_operators *operators)
{
    socklen_t size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return false;
    gid_t *groups = gt_alloc(size);
    bool found = false;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof *groups; i++)
            found |= is_named(operators, groups[i], true);
    free(groups);
    return found;
}

static bool is_operator(int fd, const struct ucred *peer, const gt_operators *operators)
{
    if (peer->uid == 0 ? !operators->distrust_root : peer->uid == geteuid())
        return true;
    return is_named(operators, peer->uid, false) || is_named(operators, peer->gid, true) ||
           in_named_group(fd, operators);
}

bool gt_caller_identify(int fd, const gt_operators *operators, gt_caller *caller)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    *caller = (gt_caller){peer.pid, peer.uid, is_operator(fd, &peer, operators)};
    return true;
}
