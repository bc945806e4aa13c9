#include "client/tunectl/view/table.h"

#include <stdlib.h>

#include "client/tunectl/view/glyphs.h"
#include "schema/util/memory.h"

enum { GAP = 2, MIN_PROSE_WIDTH = 24 };

/* The columns from `first` up to `end`, printed after the key columns. */
typedef struct {
    size_t first, end;
} part;

static void add_cell(gt_table *table, gt_column *column, gt_style style, const char *text)
{
    table->cells =
        gt_make_room(table->cells, sizeof(gt_cell), table->cell_count, &table->cell_capacity);
    gt_cell cell = {.text = gt_harmless(text), .style = style};
    table->cells[table->cell_count++] = cell;
    int width = gt_text_width(cell.text);
    if (width > column->width)
        column->width = width;
}

void gt_table_column(gt_table *table, const char *title, gt_align align)
{
    table->columns = gt_make_room(table->columns, sizeof(gt_column), table->column_count,
                                  &table->column_capacity);
    gt_column *column = &table->columns[table->column_count++];
    *column = (gt_column){.align = align};
    add_cell(table, column, GT_BOLD, title);
}

void gt_table_cell(gt_table *table, gt_style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    gt_column *column = &table->columns[table->cell_count % table->column_count];
    column->filled |= *text != '\0';
    add_cell(table, column, style, text);
    free(text);
}

static int room_needed(const gt_column *column)
{
    if (!column->filled)
        return 0;
    bool wraps = column->align == GT_PROSE && column->width > MIN_PROSE_WIDTH;
    return (wraps ? MIN_PROSE_WIDTH : column->width) + GAP;
}

static part part_from(const gt_table *table, size_t first, int room)
{
    part next = {first, first};
    for (bool empty = true; next.end < table->column_count; next.end++) {
        int needed = room_needed(&table->columns[next.end]);
        if (needed > 0 && needed > room && !empty)
            break;
        room -= needed;
        empty &= needed == 0;
    }
    return next;
}

static int count_parts(const gt_table *table, int room)
{
    int count = 0;
    for (size_t at = table->key_columns; at < table->column_count; count++)
        at = part_from(table, at, room).end;
    return count;
}

/* The least room that needs no more parts, so that the last part is not a lone column. */
static int balanced_room(const gt_table *table, int columns)
{
    int room = columns + GAP;
    for (size_t i = 0; i < table->key_columns; i++)
        room -= room_needed(&table->columns[i]);
    int parts = count_parts(table, room);
    while (parts > 1 && room > 0 && count_parts(table, room - 1) == parts)
        room--;
    return room;
}

static void print_row(const gt_table *table, const gt_cell *row, part shown,
                      const gt_screen *screen)
{
    int start = 0;
    int written = 0;
    for (size_t i = 0; i < shown.end; i++) {
        const gt_column *column = &table->columns[i];
        if (!column->filled || (i >= table->key_columns && i < shown.first))
            continue;
        int width = gt_text_width(row[i].text);
        int at = column->align == GT_RIGHT ? start + column->width - width : start;
        start += column->width + GAP;
        if (width == 0)
            continue;
        gt_write_spaces(screen, at - written);
        if (column->align == GT_PROSE) {
            gt_write_wrapped(screen, row[i].style, at, "%s", row[i].text);
            return;
        }
        gt_write(screen, row[i].style, "%s", row[i].text);
        written = at + width;
    }
    gt_newline(screen);
}

static void print_parts(const gt_table *table, const gt_screen *screen)
{
    int room = balanced_room(table, screen->columns);
    part shown = {.end = table->key_columns};
    do {
        if (shown.end > table->key_columns)
            gt_newline(screen);
        shown = part_from(table, shown.end, room);
        for (size_t row = 0; row < table->cell_count / table->column_count; row++)
            print_row(table, table->cells + row * table->column_count, shown, screen);
    } while (shown.end < table->column_count);
}

void gt_table_finish(gt_table *table, const gt_screen *screen)
{
    if (table->column_count > 0 && table->cell_count > table->column_count)
        print_parts(table, screen);
    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i].text);
    free(table->cells);
    free(table->columns);
    *table = (gt_table){0};
}
