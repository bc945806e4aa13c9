#include "daemon/base/files.h"

#include <linux/magic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "schema/util/text.h"

enum { LUSTRE_MAGIC = 0x0bd00bd0, GPFS_MAGIC = 0x47504653, BEEGFS_MAGIC = 0x19830326 };

gt_file_id gt_file_id_at(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? (gt_file_id){info.st_dev, info.st_ino} : (gt_file_id){0};
}

bool gt_file_is_at(gt_file_id file, const char *path)
{
    gt_file_id found = gt_file_id_at(path);
    return found.inode == file.inode && found.device == file.device;
}

bool gt_on_network_filesystem(const char *path)
{
    static const uint32_t networked[] = {NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC,  SMB2_SUPER_MAGIC,
                                         CIFS_SUPER_MAGIC, CEPH_SUPER_MAGIC, LUSTRE_MAGIC,
                                         GPFS_MAGIC,       BEEGFS_MAGIC};
    struct statfs info;
    if (statfs(path, &info) != 0)
        return false;
    for (size_t i = 0; i < GT_COUNT(networked); i++)
        if ((uint32_t)info.f_type == networked[i])
            return true;
    return false;
}
