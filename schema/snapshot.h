/* The snapshot of winners: a file beside the socket that the daemon writes and lookups map.
 *
 * The file's size is a power of two and never changes. After the header and the slots of a hash
 * table come records, which are only ever appended and, but for their `link`, never change. So a
 * reader needs no lock and cannot see half a config. A change of winners appends a new version of
 * their table, links it in, and then raises the header's generation. When the file is full, or ops
 * or devices change, a new file is renamed into its place and the old one's `state` says so.
 *
 * Numbers are in the machine's byte order. Offsets count from the start of the file; 0 is none. */
#pragma once

#include <stdatomic.h>

#include "schema/bucket.h"
#include "schema/fields.h"

#define GT_DEFAULT_SOCKET "/run/gputune/socket"
#define GT_SNAPSHOT_SUFFIX ".snapshot.v1" /* follows the socket's path */
#define GT_CACHE_SUFFIX ".cache"          /* likewise: a link to the daemon's compiled kernels */
/* Cannot be created, so an application that starts first puts no folder in the link's place. */
#define GT_CACHE_THROUGH_LINK GT_CACHE_SUFFIX "/."

/* Values of `state`, which is also the file's magic number. They differ in one byte. */
#define GT_SNAPSHOT_LIVE UINT64_C(0x4c3170616e735447)       /* "GTsnap1L" */
#define GT_SNAPSHOT_REPLACING UINT64_C(0x523170616e735447)  /* a new file is about to appear */
#define GT_SNAPSHOT_SUPERSEDED UINT64_C(0x533170616e735447) /* it has appeared */

enum {
    GT_SNAPSHOT_MIN_LOG2 = 18, /* of the file's size */
    GT_SNAPSHOT_MAX_LOG2 = 31,
    GT_SNAPSHOT_BYTES_PER_SLOT = 512,
    GT_SNAPSHOT_ALIGNMENT = 8,
    GT_SNAPSHOT_TARGET_SIZE = 256,
    GT_SNAPSHOT_KEY_SIZE = GT_NAME_SIZE + GT_SNAPSHOT_TARGET_SIZE + GT_FIELDS_TEXT_SIZE + 8,
};

/* Followed by one _Atomic uint32_t for each GT_SNAPSHOT_BYTES_PER_SLOT of the file: the newest
 * named record whose key hashes there. */
typedef struct {
    _Atomic uint64_t state;
    _Atomic uint64_t generation;
    uint64_t size;
    uint64_t reserved[5];
} gt_snapshot_header;

/* Followed by `size` bytes of body. */
typedef struct {
    _Atomic uint64_t link;
    uint32_t size;
    uint32_t checksum; /* of the body */
} gt_snapshot_record;

/* The body of a named record: this, the key without its NUL, and data. By kind:
 *
 *   op      For each axis, strings that end in NUL: name, role, default ("" if none), each listed
 *           value, "". The role is "bucket", "exact" or "fits_all", which a reader may take for
 *           "exact".
 *   target  The target, ending in NUL, that a device id in lower case, or "", stands for.
 *   table   No data. The record's link is the table's newest version. */
typedef struct {
    uint32_t next; /* an earlier record of the same slot */
    uint32_t key_size;
} gt_snapshot_name;

/* The body of a table's version: this, `count` ascending int64_t buckets, and as many entries.
 * The record's link is the generation that replaced it, or 0. */
typedef struct {
    uint64_t generation;
    uint32_t table;
    uint32_t previous;
    uint32_t count;
    uint32_t rule; /* gt_bucket_rule */
} gt_snapshot_version;

typedef struct {
    uint64_t kernel; /* gt_snapshot_kernel of what it was last checked under; 0 if never */
    uint32_t config; /* a record whose body is a packed config (schema/packed.h) */
    uint32_t size;   /* of that body */
} gt_snapshot_entry;

/* Keys of named records. Each returns `key`. `axes` are all but the bucket axis. */
const char *gt_snapshot_op_key(const char *op, char key[GT_SNAPSHOT_KEY_SIZE]);
const char *gt_snapshot_target_key(const char *op, const char *device,
                                   char key[GT_SNAPSHOT_KEY_SIZE]);
const char *gt_snapshot_table_key(const char *op, const char *target, const gt_shape *axes,
                                  char key[GT_SNAPSHOT_KEY_SIZE]);

/* The offset of the key's slot, and of the first record. */
size_t gt_snapshot_slot(size_t file_size, const char *key);
size_t gt_snapshot_first_record(size_t file_size);

uint32_t gt_snapshot_checksum(const void *body, size_t size);
/* Never 0. */
uint64_t gt_snapshot_kernel(const char *hash, size_t length);
