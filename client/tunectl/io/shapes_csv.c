#include "client/tunectl/io/shapes_csv.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/sheet_number.h"
#include "schema/choices.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_ROWS_ABOVE_HEADER = 50 };

typedef struct {
    const cJSON *axes, *given;
    gt_csv csv;
    gt_csv_row header, row;
    const cJSON *columns[GT_CSV_MAX_CELLS]; /* the axis of each, or NULL */
    gt_choices absent;                      /* axes that nothing gives a value */
    int error_line;
    gt_error *error;
} shapes_reader;

/* "Head dim", "head-dim", "HeadDim" and "head_dim (elements)" all name head_dim. */
static bool title_names(const char *title, const char *axis)
{
    for (;; title++, axis++) {
        title += strspn(title, "#'_- ");
        axis += strspn(axis, "_");
        if (!*axis)
            return !*title || strchr("([:*", *title);
        if (gt_lower(*title) != gt_lower(*axis))
            return false;
    }
}

static const cJSON *axis_titled(const cJSON *axes, const char *title)
{
    const cJSON *exact = cJSON_GetObjectItem(axes, title);
    for (const cJSON *axis = axes->child; axis && !exact; axis = axis->next)
        if (title_names(title, axis->string))
            return axis;
    return exact;
}

/* Higher for more axis names, and then for fewer other cells. Not above 0 without any. */
static int header_score(const cJSON *axes, const gt_csv_row *row)
{
    int named = 0;
    for (int i = 0; i < row->count; i++)
        named += axis_titled(axes, row->cells[i]) != NULL;
    return named * (GT_CSV_MAX_CELLS + 1) - row->count;
}

/* The op's axes tell the header from a title, and the right delimiter from the wrong ones. */
static bool find_header(shapes_reader *in, const char *text)
{
    int best = 0;
    for (const char *delimiter = ",;\t| "; *delimiter; delimiter++) {
        /* A title such as "Sizes of m n k" must not outdo a real header. */
        if (*delimiter == ' ' && best > 0)
            break;
        gt_csv csv = {text, *delimiter, 1};
        for (int i = 0; i <= MAX_ROWS_ABOVE_HEADER && gt_csv_next(&csv, &in->row); i++) {
            int score = header_score(in->axes, &in->row);
            if (score > best) {
                best = score;
                in->header = in->row;
                in->csv = csv;
            }
        }
    }
    if (best > 0)
        return true;
    gt_choices names = {0};
    for (const cJSON *axis = in->axes->child; axis; axis = axis->next)
        gt_choices_offer(&names, axis->string);
    return gt_fail(in->error, "%s; a row of axis names must stand above the shapes (%s)",
                   text[strspn(text, " \t\n")] ? "no header found" : "the file is empty",
                   gt_choices_advice(&names));
}

static bool is_number(const char *cell)
{
    return *cell >= '0' && *cell <= '9' && !cell[strspn(cell, "0123456789., ")];
}

static bool check_nothing_above_header(shapes_reader *in, const char *text)
{
    gt_csv csv = {text, in->csv.delimiter, 1};
    while (gt_csv_next(&csv, &in->row) && in->row.line < in->header.line) {
        int numbers = 0;
        for (int i = 0; i < in->row.count; i++)
            numbers += in->columns[i] && is_number(in->row.cells[i]);
        in->error_line = in->row.line;
        if (in->row.count == in->header.count && 2 * numbers > in->header.count)
            return gt_fail(in->error,
                           "this looks like a shape, but stands above the header on "
                           "line %d; move the header to the top",
                           in->header.line);
    }
    return true;
}

static bool has_column(const shapes_reader *in, const cJSON *axis)
{
    for (int i = 0; i < in->header.count; i++)
        if (in->columns[i] == axis)
            return true;
    return false;
}

static bool map_columns(shapes_reader *in)
{
    in->error_line = in->header.line;
    if (in->header.fault)
        return gt_fail(in->error, "%s", in->header.fault);
    for (int i = 0; i < in->header.count; i++) {
        const cJSON *axis = axis_titled(in->axes, in->header.cells[i]);
        if (axis && has_column(in, axis))
            return gt_fail(in->error, "axis '%s' has two columns; keep one", axis->string);
        if (axis && cJSON_GetObjectItem(in->given, axis->string))
            return gt_fail(in->error,
                           "axis '%s' is both a column and on the command line; keep one",
                           axis->string);
        in->columns[i] = axis;
    }
    for (const cJSON *axis = in->axes->child; axis; axis = axis->next)
        if (!has_column(in, axis) && !cJSON_GetObjectItem(in->given, axis->string))
            gt_choices_offer(&in->absent, axis->string);
    return true;
}

/* A column of sizes or dtypes may be a misnamed axis, whose default would silently stand in. */
static bool check_other_column(shapes_reader *in, int column)
{
    const char *title = gt_csv_cell(&in->header, column);
    const char *cell = in->row.cells[column];
    /* Spreadsheets and pandas number the rows in an untitled first column. */
    if (!*cell || (!*title && column == 0))
        return true;
    if (!*title)
        return gt_fail(in->error, "'%s' in column %d has no title; the header has %d columns", cell,
                       column + 1, in->header.count);
    if (in->absent.count == 0 || !(is_number(cell) || gt_dtype_find(cell)))
        return true;
    in->error_line = in->header.line;
    return gt_fail(in->error,
                   "column '%s' is not an axis; rename it to one that is missing (%s), or give "
                   "those on the command line",
                   title, in->absent.listed);
}

static bool has_default(const cJSON *axis)
{
    const cJSON *value = gt_json_get(axis, "default");
    return value && !cJSON_IsNull(value);
}

static bool read_axis_cell(shapes_reader *in, int column, cJSON *shape)
{
    const cJSON *axis = in->columns[column];
    char cell[GT_CSV_CELL_SIZE];
    gt_copy(cell, sizeof cell, gt_csv_cell(&in->row, column));
    if (!*cell)
        return has_default(axis) ||
               gt_fail(in->error, "no value for '%s' in column %d", axis->string, column + 1);
    bool named_values = cJSON_IsString(cJSON_GetArrayItem(gt_json_get(axis, "values"), 0));
    bool decimal_point = in->csv.delimiter == ',' && in->header.count > 1;
    if (!named_values && !gt_sheet_number(cell, decimal_point, in->error))
        return gt_fail(in->error, "%s: %s", axis->string, in->error->message);
    cJSON_AddStringToObject(shape, axis->string, cell);
    return true;
}

static bool read_shape(shapes_reader *in, cJSON *shape)
{
    if (in->row.fault)
        return gt_fail(in->error, "%s", in->row.fault);
    for (int i = 0; i < in->header.count; i++)
        if (in->columns[i] && !read_axis_cell(in, i, shape))
            return false;
    for (int i = 0; i < in->row.count; i++)
        if (!in->columns[i] && !check_other_column(in, i))
            return false;
    return true;
}

/* Not "#N/A" or "#REF!", which are a spreadsheet's errors, nor "#1" in a column of labels. */
static bool is_comment(const shapes_reader *in)
{
    const char *first = gt_csv_cell(&in->row, 0);
    if (*first != '#' || (first[1] >= 'A' && first[1] <= 'Z' && strpbrk(first, "/!?")))
        return false;
    return in->columns[0] || first[1] == ' ' || in->row.count == 1;
}

/* A Markdown fence, or the rule under a pasted table's header. */
static bool is_decoration(const gt_csv_row *row)
{
    for (int i = 0; i < row->count; i++) {
        const char *cell = row->cells[i];
        if (*cell && (strlen(cell) < 3 || cell[strspn(cell, "`-:=")]))
            return false;
    }
    return true;
}

/* Comments, decoration, and the header again where two files were joined. */
static bool is_skipped(const shapes_reader *in)
{
    if (in->row.fault)
        return false;
    bool repeats_header = true;
    for (int i = 0; i < in->header.count; i++)
        if (in->columns[i] && axis_titled(in->axes, gt_csv_cell(&in->row, i)) != in->columns[i])
            repeats_header = false;
    return repeats_header || is_comment(in) || is_decoration(&in->row);
}

static bool read_shapes(shapes_reader *in, gt_shapes_file *file)
{
    int count = 0;
    while (gt_csv_next(&in->csv, &in->row)) {
        if (is_skipped(in))
            continue;
        in->error_line = in->row.line;
        if (++count > GT_SHAPES_FILE_MAX_ROWS)
            return gt_fail(in->error, "more than %d shapes; split the file",
                           GT_SHAPES_FILE_MAX_ROWS);
        cJSON *shape = gt_must(cJSON_Duplicate(in->given, true));
        cJSON_AddItemToArray(file->shapes, shape);
        cJSON_AddItemToArray(file->lines, gt_must(cJSON_CreateNumber(in->row.line)));
        if (!read_shape(in, shape))
            return false;
    }
    in->error_line = in->header.line;
    return count > 0 || gt_fail(in->error, "there are no shapes below the header");
}

bool gt_shapes_csv_parse(const char *name, const char *text, const cJSON *axes, const cJSON *given,
                         gt_shapes_file *file, gt_error *error)
{
    *file = (gt_shapes_file){.shapes = gt_must(cJSON_CreateArray()),
                             .lines = gt_must(cJSON_CreateArray()),
                             .ignored = gt_must(cJSON_CreateArray())};
    shapes_reader *in = gt_must(calloc(1, sizeof *in));
    in->axes = axes;
    in->given = given;
    in->error = error;
    in->error_line = 1;
    bool ok = axes ? find_header(in, text) && map_columns(in) &&
                         check_nothing_above_header(in, text) && read_shapes(in, file)
                   : gt_fail(error, "the op has no axes");
    if (!ok)
        gt_error_set(error, "%s:%d: %s", name, in->error_line, error->message);
    for (int i = 0; ok && i < in->header.count; i++)
        if (!in->columns[i] && *in->header.cells[i])
            cJSON_AddItemToArray(file->ignored, gt_must(cJSON_CreateString(in->header.cells[i])));
    free(in);
    return ok;
}

void gt_shapes_file_free(gt_shapes_file *file)
{
    cJSON_Delete(file->shapes);
    cJSON_Delete(file->lines);
    cJSON_Delete(file->ignored);
    *file = (gt_shapes_file){0};
}
