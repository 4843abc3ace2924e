"""The summary as plain text, which is the same on every machine and every run."""

from inbook.widgets.summary.table import COUNTED, HEADINGS, Row, Table

MOST_ROWS = 200
FIRST_FIGURE = 3  # the columns from this one on are numbers


def _label(row: Row) -> str:
    words = [
        row.name,
        f"({row.kind})" if row.kind else "",
        *(x if tone == "count" else f"[{x}]" for tone, x in row.tags),
    ]
    return "  " * row.depth + " ".join(filter(None, words))


def describe(table: Table, *, is_whole: bool) -> str:
    """Unless it is to be whole, a long table loses its innermost levels, but never the failure."""
    rows = table.rows
    if not is_whole and len(rows) > MOST_ROWS:
        rows = [rows[index] for index in table.visible(set(table.first_opened()))]
    columns = [0, *(column + 1 for column in table.columns)]
    grid = [HEADINGS, *((_label(row), *row.cells) for row in rows)]
    widths = {column: max(len(cells[column]) for cells in grid) for column in columns}
    heading, *body = (
        "  ".join(
            (str.ljust if at < FIRST_FIGURE else str.rjust)(cells[at], widths[at]) for at in columns
        ).rstrip()
        for cells in grid
    )
    lines = [heading]
    for row, line in zip(rows, body, strict=True):
        lines.append(line)
        if row.entry.state == "failed":
            lines += (f"{'  ' * (row.depth + 1)}! {text}" for text in table.failure_lines())
    if len(rows) < len(table.rows):
        lines.append(f"… {len(table.rows) - len(rows):,} inner rows, which print() shows")
    lines += (f"{tile.figure} {tile.title} ({tile.detail})" for tile in table.tiles)
    return "\n".join([*lines, *([COUNTED] if table.inventory.has_run else []), *table.inventory.notes])
