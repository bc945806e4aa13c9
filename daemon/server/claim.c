#include "daemon/server/claim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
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

static bool wait_for_lock(int fd)
{
    for (int i = 0; i < LOCK_TRIES; i++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK)
            return false;
        usleep(LOCK_PAUSE_US);
    }
    errno = EWOULDBLOCK;
    return false;
}

/* The file says who holds it, for the message that the next daemon prints. Takes `path`. */
static bool lock(gt_claim *claim, char *path, const char *what, const char *socket, gt_error *error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
    bool ok = fd >= 0 && wait_for_lock(fd);
    char holder[256] = "";
    if (ok && ftruncate(fd, 0) == 0)
        dprintf(fd, "pid %d, socket %s", (int)getpid(), socket);
    else if (!ok && errno == EWOULDBLOCK && read(fd, holder, sizeof holder - 1) >= 0)
        gt_error_set(error, "%s is in use by another gputuned (%s)", what, holder);
    else if (!ok)
        gt_error_set(error, "cannot lock %s: %s", path, strerror(errno));
    if (fd >= 0)
        claim->locks[claim->lock_count++] = fd;
    free(path);
    return ok;
}

static bool remove_dead_socket(const char *path, gt_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    gt_copy(address.sun_path, sizeof address.sun_path, path);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return gt_fail(error, "cannot make a socket: %s", strerror(errno));
    int cause = connect(probe, (struct sockaddr *)&address, sizeof address) == 0 ? 0 : errno;
    close(probe);
    if (cause == ECONNREFUSED)
        unlink(path);
    return cause == ECONNREFUSED || cause == ENOENT ||
           gt_fail(error, "%s is in use by another program; choose another with --socket", path);
}

bool gt_claim_take(gt_claim *claim, gt_settings *settings, bool *bad_input, gt_error *error)
{
    const char *state = settings->state_dir;
    const char *socket = settings->socket;
    *bad_input = !prepare_state_dir(settings, error) ||
                 !(socket[0] ? prepare_socket_folder(settings, error)
                             : make_private_socket(claim, settings, error));
    return !*bad_input && lock(claim, gt_format("%s/lock", state), state, socket, error) &&
           lock(claim, gt_format("%s.lock", socket), socket, socket, error) &&
           (settings->activated_fd || remove_dead_socket(socket, error));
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

void gt_claim_release(gt_claim *claim)
{
    if (claim->private_folder)
        remove_flat_folder(claim->private_folder);
    free(claim->private_folder);
    for (int i = 0; i < claim->lock_count; i++)
        close(claim->locks[i]);
    *claim = (gt_claim){0};
}
