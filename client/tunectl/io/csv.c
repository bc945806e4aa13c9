#include "client/tunectl/io/csv.h"

#include <string.h>

#include "schema/util/text.h"

/* Bytes of the blank at `text`, or 0. Spreadsheets and web pages leave the unusual ones behind,
 * and joining two files leaves a byte order mark. */
static size_t blank_length(const char *text)
{
    static const char *const unusual[] = {"\u00a0", "\u2009", "\u202f", "\u200b", "\ufeff"};
    if (*text == ' ' || *text == '\t')
        return 1;
    for (size_t i = 0; (unsigned char)*text >= 0x80 && i < GT_COUNT(unusual); i++)
        if (strncmp(text, unusual[i], strlen(unusual[i])) == 0)
            return strlen(unusual[i]);
    return 0;
}

static bool at_delimiter(const gt_csv *csv)
{
    return csv->delimiter == ' ' ? blank_length(csv->rest) > 0 : *csv->rest == csv->delimiter;
}

static void skip_padding(gt_csv *csv)
{
    while (blank_length(csv->rest) > 0 && (csv->delimiter == ' ' || !at_delimiter(csv)))
        csv->rest += blank_length(csv->rest);
}

/* Moves one character into the cell. Every blank becomes a space. */
static void take(gt_csv *csv, char *cell, size_t *used)
{
    size_t blank = *csv->rest == '\n' ? 1 : blank_length(csv->rest);
    if (*used < GT_CSV_CELL_SIZE - 1 && !(blank && *used == 0))
        cell[(*used)++] = (char)(blank ? ' ' : *csv->rest);
    csv->line += *csv->rest == '\n';
    csv->rest += blank ? blank : 1;
}

static bool take_quoted(gt_csv *csv, char *cell, size_t *used)
{
    for (csv->rest++; *csv->rest; take(csv, cell, used))
        if (*csv->rest == '"' && *++csv->rest != '"')
            return true;
    return false;
}

/* False if a quote is never closed. */
static bool read_cell(gt_csv *csv, char cell[GT_CSV_CELL_SIZE])
{
    size_t used = 0;
    skip_padding(csv);
    bool closed = *csv->rest != '"' || take_quoted(csv, cell, &used);
    while (*csv->rest && *csv->rest != '\n' && !at_delimiter(csv))
        take(csv, cell, &used);
    if (used == GT_CSV_CELL_SIZE - 1)
        memset(cell + used - 3, '.', 3);
    while (used > 0 && cell[used - 1] == ' ')
        used--;
    cell[used] = '\0';
    return closed;
}

static void read_row(gt_csv *csv, gt_csv_row *row)
{
    row->line = csv->line;
    row->count = 0;
    row->fault = NULL;
    for (int column = 0;; column++) {
        char overflow[GT_CSV_CELL_SIZE];
        char *cell = column < GT_CSV_MAX_CELLS ? row->cells[column] : overflow;
        if (!read_cell(csv, cell))
            row->fault = "a quote is opened and never closed";
        else if (*cell && cell == overflow)
            row->fault = "the row has more than 256 cells";
        if (*cell && cell != overflow)
            row->count = column + 1;
        if (!at_delimiter(csv))
            break;
        csv->rest += csv->delimiter != ' ';
    }
    if (*csv->rest == '\n') {
        csv->rest++;
        csv->line++;
    }
}

bool gt_csv_next(gt_csv *csv, gt_csv_row *row)
{
    while (*csv->rest) {
        read_row(csv, row);
        if (row->count > 0 || row->fault)
            return true;
    }
    return false;
}

const char *gt_csv_cell(const gt_csv_row *row, int column)
{
    return column < row->count ? row->cells[column] : "";
}
