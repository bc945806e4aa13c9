/* Takes the state folder and the socket's path for this daemon alone. */
#pragma once

#include <stdatomic.h>

#include "daemon/base/files.h"
#include "daemon/base/settings.h"

typedef struct {
    char *path; /* NULL until it is first taken */
    const char *what;
    int fd;
    gt_file_id file;
    atomic_bool taken;  /* by another daemon or user, after the file was deleted */
    mode_t folder_mode; /* with the group, who may enter the folder */
    gid_t folder_group;
    uid_t folder_owner;
} gt_claim_lock;

/* {0} holds nothing. */
typedef struct {
    gt_claim_lock state;
    gt_claim_lock socket;
    char *private_folder;
} gt_claim;

/* Creates what is missing, and makes both paths in `settings` absolute. A private daemon without
 * a socket gets one in a temporary folder. `*bad_input` tells a path that can never do from one
 * that is in use. */
bool gt_claim_take(gt_claim *claim, gt_settings *settings, bool *bad_input, gt_error *error);
void gt_claim_release(gt_claim *claim);

/* Takes the lock again if its file is gone, and makes its folder again as it was. */
bool gt_claim_renew(gt_claim_lock *lock, const char *socket, gt_error *error);

/* Fails if something answers at `path`. */
bool gt_remove_dead_socket(const char *path, gt_error *error);
