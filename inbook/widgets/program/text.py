"""A compiled program in words. Notebook tests compare this text, so it has no places and no timings."""

from inbook.compiler.sheet import Kernel, Sheet, fused_name
from inbook.widgets.formats import aligned, counted, format_bytes, format_shape, one_line

MOST_ROWS, LONGEST_NAME = 100, 70
NO_ARENA = "every buffer outlives the call"


def savings(sheet: Sheet) -> str:
    fused = f"{sheet.fused:,} fused into others" if sheet.fused else "none fused"
    counts = {"folded into weights": sheet.folded, "dropped": sheet.dropped}
    return ", ".join([fused, *(f"{count:,} {words}" for words, count in counts.items() if count)])


def folded_text(kernel: Kernel) -> str:
    return f"{fused_name([member.op for member in kernel.folded])} folded in" if kernel.folded else ""


def shape_text(kernel: Kernel) -> str:
    return "" if kernel.shape is None else format_shape(kernel.shape)


def _row(number: int, kernel: Kernel) -> tuple[str, ...]:
    name = ", ".join(filter(None, (one_line(kernel.name, LONGEST_NAME), folded_text(kernel))))
    return str(number), kernel.phase, shape_text(kernel), one_line(kernel.members[0].layer), name


def describe(sheet: Sheet) -> str:
    buffers = f"{counted(len(sheet.temporaries), 'buffer')} of {format_bytes(sheet.temporary_bytes)} in all"
    arena = f"an arena of {format_bytes(sheet.arena_bytes)}"
    kernels = f"{counted(sheet.recorded, 'op')} in {counted(len(sheet.kernels), 'kernel')}"
    lines = [
        f"Compiled: {kernels}; {savings(sheet)}",
        f"Memory plan: {f'{buffers}, in {arena}' if sheet.temporaries else NO_ARENA}",
    ]
    numbered, half = [*enumerate(sheet.kernels)], MOST_ROWS // 2
    left_out = len(numbered) - MOST_ROWS
    rows = [_row(*each) for each in (numbered[:half] + numbered[-half:] if left_out > 1 else numbered)]
    if left_out > 1:
        rows.insert(half, ("", "", "", "", f"… {left_out:,} more kernels"))
    return "\n".join(
        [*lines, *(aligned([("#", "phase", "shape", "layer", "kernel"), *rows]) if rows else ())]
    )
