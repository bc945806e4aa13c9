#include "client/lib/resolve.h"

#include "client/lib/records.h"
#include "schema/dtype.h"
#include "schema/util/text.h"

/* Finds the word that was bound to `name` in "a=1 b=x". */
static bool bound_word(const char *axes, const char *name, char word[GT_TEXT_SIZE])
{
    size_t name_length = strlen(name);
    while (*axes) {
        size_t length = strcspn(axes, " ");
        if (strncmp(axes, name, name_length) == 0 && axes[name_length] == '=') {
            gt_copy(word, length - name_length, axes + name_length + 1);
            return true;
        }
        axes += length + (axes[length] == ' ');
    }
    return false;
}

static int count_bound(const char *axes)
{
    int count = *axes != '\0';
    for (; *axes; axes++)
        count += *axes == ' ';
    return count;
}

/* How well a typed word names a listed value; 0 if it does not. */
static int likeness(const char *word, const char *listed)
{
    if (gt_equal_nocase(word, listed))
        return 2;
    /* Comparing numbers lets 1 stand for true, and true for 1. */
    gt_value a, b;
    if (gt_value_parse(word, &a, NULL) && gt_value_parse(listed, &b, NULL) && a.kind != GT_TEXT)
        return b.kind != GT_TEXT && a.number == b.number;
    const gt_dtype *dtype = gt_dtype_find(word);
    return dtype && dtype == gt_dtype_find(listed);
}

/* Takes an axis's listed values from `op`, and gives the word its stored spelling. */
static gt_value stored_value(gt_span *op, const char *word)
{
    gt_value value = {.kind = GT_TEXT};
    gt_value_parse(word, &value, NULL);
    int best = 0;
    char listed[GT_TEXT_SIZE];
    while (gt_span_string(op, listed, sizeof listed) && *listed) {
        int score = likeness(word, listed);
        if (score > best) {
            best = score;
            gt_value_text(listed, &value, NULL);
        }
    }
    return value;
}

/* The bound axes in their stored spelling, with defaults and without the bucket axis. */
static bool stored_axes(const gputune_table *table, gt_span op, gt_widenings *widenings,
                        gt_shape *axes, gt_error *why)
{
    char name[GT_NAME_SIZE], role[GT_TEXT_SIZE], word[GT_TEXT_SIZE];
    int known = 0;
    axes->count = 0;
    while (gt_span_string(&op, name, sizeof name) && gt_span_string(&op, role, sizeof role) &&
           gt_span_string(&op, word, sizeof word)) {
        gt_span listed = op;
        gt_value usual =
            strcmp(role, "fits_all") == 0 ? stored_value(&listed, word) : (gt_value){0};
        known += bound_word(table->axes, name, word);
        gt_value value = stored_value(&op, word);
        if (strcmp(role, "fits_all") == 0 && !gt_value_equal(&value, &usual) &&
            widenings->possible++ < widenings->wanted)
            value = usual;
        if (strcmp(role, "bucket") == 0)
            continue;
        if (!*word)
            return gt_fail(why, "the shape lacks the axis '%s' of %s", name, table->op);
        if (!gt_fields_set(axes, name, value, why))
            return false;
    }
    if (known != count_bound(table->axes))
        return gt_fail(why, "'%s' names an axis that %s does not have: see 'tunectl ops %s'",
                       table->axes, table->op, table->op);
    return true;
}

static bool stored_target(const gputune_table *table, gt_snapshot_view view,
                          char target[GT_SNAPSHOT_TARGET_SIZE], gt_error *why)
{
    char key[GT_SNAPSHOT_KEY_SIZE];
    gt_span data;
    if (gt_find_named(view, gt_snapshot_target_key(table->op, table->target, key), &data) &&
        gt_span_string(&data, target, GT_SNAPSHOT_TARGET_SIZE))
        return true;
    if (!*table->target)
        return gt_fail(why,
                       "this node has several kinds of device for %s, or none that has been "
                       "tuned on: bind a target's name or a GPU's UUID",
                       table->op);
    return gt_copy(target, GT_SNAPSHOT_TARGET_SIZE, table->target);
}

static bool find_table_key(const gputune_table *table, const gt_reading *reading,
                           gt_widenings *widenings, char key[GT_SNAPSHOT_KEY_SIZE], gt_error *why)
{
    if (!gt_state_known(reading->state))
        return gt_fail(why, "no usable snapshot at %s: has gputuned run with this socket?",
                       table->gt->mapping.path);
    gt_span op;
    if (!gt_find_named(reading->view, gt_snapshot_op_key(table->op, key), &op))
        return gt_fail(why, "the snapshot knows no op '%s': see 'tunectl ops'", table->op);
    gt_shape axes;
    char target[GT_SNAPSHOT_TARGET_SIZE];
    if (!stored_axes(table, op, widenings, &axes, why) ||
        !stored_target(table, reading->view, target, why))
        return false;
    gt_snapshot_table_key(table->op, target, &axes, key);
    gt_error_set(why, "nothing is tuned for %s %s on %s", table->op, table->axes, target);
    return true;
}

uint32_t gt_resolve(const gputune_table *table, const gt_reading *reading, gt_widenings *widenings,
                    gt_error *why)
{
    char key[GT_SNAPSHOT_KEY_SIZE];
    gt_span unused;
    widenings->possible = 0;
    if (!find_table_key(table, reading, widenings, key, why))
        return 0;
    uint32_t record = gt_find_named(reading->view, key, &unused);
    return gt_find_version(reading->view, record, reading->generation);
}
