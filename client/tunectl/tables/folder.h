/* Users' folders: finding the files to import, and writing exported ones safely. */
#pragma once

#include "client/tunectl/tables/format.h"

enum { GT_FOLDER_MAX_ENTRIES = 200000 };

/* Appends the paths of the JSON files in `folder` and below, sorted, to the array `paths`. Passes
 * over hidden files and links to folders. */
bool gt_folder_scan(const char *folder, cJSON *paths, gt_error *error);

/* Creates the folder, and keeps other exports out of it until the result is closed. -1 on
 * failure. */
int gt_folder_lock(const char *folder, gt_error *error);

/* Writes a draft beside `path` and renames it. Errors start with the path. */
bool gt_replace_file(const char *path, const char *text, gt_error *error);

/* Readers see the old file or the new one, never a part. A file that gputune did not write, or that
 * has been edited since, is merged if the format does that, and else kept unless `force`. Errors
 * start with the path. */
bool gt_folder_write(const char *folder, const gt_file_format *format, gt_output *output,
                     bool force, bool *changed, gt_error *error);
