#include "daemon/node/claim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "schema/util/text.h"

enum {
    MAX_SOCKET_PATH = sizeof((struct sockaddr_un){0}.sun_path) - 1,
    LOCK_TRIES = 100, /* a daemon that is just ending gets a second to do so */
    LOCK_PAUSE_US = 10000,
};

static bool usable_folder(const char *path, const char *flag, char *absolute, gt_error *error)
{
    if (!gt_make_folder(path, error))
        return gt_fail(error, "%s; choose another place with %s", error->message, flag);
    if (!realpath(path, absolute) || access(path, W_OK | X_OK) != 0)
        return gt_fail(error, "cannot write in %s: %s; choose another place with %s", path,
                       strerror(errno), flag);
    return true;
}

static bool prepare_state_dir(gt_settings *settings, gt_error *error)
{
    char absolute[PATH_MAX];
    const char *flag = settings->private ? "--local" : "--state-dir";
    return usable_folder(settings->state_dir, flag, absolute, error) &&
           gt_copy(settings->state_dir, PATH_MAX, absolute);
}

static bool make_private_socket(gt_claim *claim, gt_settings *settings, gt_error *error)
{
    const char *places[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < GT_COUNT(places); i++) {
        if (!places[i] || places[i][0] != '/' || strlen(places[i]) > MAX_SOCKET_PATH - 24)
            continue;
        char *folder = gt_format("%s/gputune-XXXXXX", places[i]);
        if (mkdtemp(folder)) {
            claim->private_folder = folder;
            snprintf(settings->socket, PATH_MAX, "%s/socket", folder);
            return true;
        }
        free(folder);
    }
    return gt_fail(error, "cannot make a temporary folder; set TMPDIR to a short writable path");
}

static bool prepare_socket_folder(gt_settings *settings, gt_error *error)
{
    char *path = settings->socket;
    if (strlen(path) > MAX_SOCKET_PATH)
        return gt_fail(error, "the socket's path has %zu bytes, and at most %d are possible",
                       strlen(path), MAX_SOCKET_PATH);
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    char *folder = slash ? gt_format("%.*s", (int)(name - path), path) : gt_format(".");
    char absolute[PATH_MAX];
    bool ok = usable_folder(folder, "--socket", absolute, error);
    free(folder);
    if (ok && gt_append(absolute, MAX_SOCKET_PATH + 1, "/%s", name))
        gt_copy(path, PATH_MAX, absolute);
    struct stat info;
    if (ok && lstat(path, &info) == 0 && !S_ISSOCK(info.st_mode))
        return gt_fail(error, "%s exists and is not a socket; choose another with --socket", path);
    return ok;
}

static bool wait_for_lock(int fd, int tries)
{
    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || --tries == 0)
            return false;
        usleep(LOCK_PAUSE_US);
    }
    return true;
}

/* The file says who holds it, for the message that the next daemon prints. */
static bool take(gt_claim_lock *lock, int tries, const char *socket, gt_error *error)
{
    int fd = open(lock->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
    bool ok = fd >= 0 && wait_for_lock(fd, tries);
    char holder[256] = "";
    lock->taken = !ok && errno == EWOULDBLOCK;
    if (ok && ftruncate(fd, 0) == 0)
        dprintf(fd, "pid %d, socket %s", (int)getpid(), socket);
    else if (fd >= 0 && lock->taken && read(fd, holder, sizeof holder - 1) >= 0)
        gt_error_set(error, "%s is in use by another gputuned (%s)", lock->what, holder);
    else if (!ok)
        gt_error_set(error, "cannot lock %s: %s", lock->path, strerror(errno));
    int unused = ok ? lock->fd : fd;
    if (unused >= 0)
        close(unused);
    if (ok) {
        lock->fd = fd;
        lock->file = gt_file_id_at(lock->path);
    }
    return ok;
}

static const char *folder_of(const gt_claim_lock *lock, char out[PATH_MAX])
{
    gt_copy(out, PATH_MAX, lock->path);
    return dirname(out);
}

/* The lock's file is `what` and then `suffix`. */
static bool take_first(gt_claim_lock *lock, const char *what, const char *suffix,
                       const char *socket, gt_error *error)
{
    char *path = gt_format("%s%s", what, suffix);
    *lock = (gt_claim_lock){.path = path, .what = what, .fd = -1, .folder_mode = 0700};
    char folder[PATH_MAX];
    struct stat info;
    if (stat(folder_of(lock, folder), &info) == 0) {
        lock->folder_mode = info.st_mode & 07777;
        lock->folder_owner = info.st_uid;
        lock->folder_group = info.st_gid;
    }
    return take(lock, LOCK_TRIES, socket, error);
}

bool gt_claim_renew(gt_claim_lock *lock, const char *socket, gt_error *error)
{
    if (gt_file_is_at(lock->file, lock->path)) {
        lock->taken = false;
        return true;
    }
    char buffer[PATH_MAX];
    const char *folder = folder_of(lock, buffer);
    struct stat info;
    if (stat(folder, &info) == 0) {
        /* In a place such as /tmp, anybody may have taken the name. */
        if (info.st_uid != lock->folder_owner && info.st_uid != geteuid() && info.st_uid != 0) {
            lock->taken = true;
            return gt_fail(error, "%s was replaced by a folder of uid %u", folder, info.st_uid);
        }
    } else {
        if (!gt_make_folder(folder, error))
            return false;
        bool same_group = chown(folder, (uid_t)-1, lock->folder_group) == 0;
        chmod(folder, same_group ? lock->folder_mode : lock->folder_mode & ~(mode_t)S_IRWXG);
    }
    return take(lock, 1, socket, error);
}

bool gt_remove_dead_socket(const char *path, gt_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    gt_copy(address.sun_path, sizeof address.sun_path, path);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return gt_fail(error, "cannot make a socket: %s", strerror(errno));
    int cause = connect(probe, (struct sockaddr *)&address, sizeof address) == 0 ? 0 : errno;
    close(probe);
    struct stat info;
    bool dead = cause == ECONNREFUSED && lstat(path, &info) == 0 && S_ISSOCK(info.st_mode);
    if (dead)
        unlink(path);
    return dead || cause == ENOENT ||
           gt_fail(error, "%s is in use by another program; choose another with --socket", path);
}

bool gt_claim_take(gt_claim *claim, gt_settings *settings, bool *bad_input, gt_error *error)
{
    const char *state = settings->state_dir;
    const char *socket = settings->socket;
    *bad_input = !prepare_state_dir(settings, error) ||
                 !(socket[0] ? prepare_socket_folder(settings, error)
                             : make_private_socket(claim, settings, error));
    return !*bad_input && take_first(&claim->state, state, "/lock", socket, error) &&
           take_first(&claim->socket, socket, ".lock", socket, error) &&
           (settings->activated_fd || gt_remove_dead_socket(socket, error));
}

static void remove_flat_folder(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

static void release(const gt_claim_lock *lock)
{
    if (lock->path && lock->fd >= 0)
        close(lock->fd);
    free(lock->path);
}

void gt_claim_release(gt_claim *claim)
{
    if (claim->private_folder)
        remove_flat_folder(claim->private_folder);
    free(claim->private_folder);
    release(&claim->state);
    release(&claim->socket);
    *claim = (gt_claim){0};
}
