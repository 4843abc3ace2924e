"""A compiled program as a panel: its buffers by place and lifetime, under the kernels that use them."""

from inbook.compiler.sheet import Kernel, Member, Sheet
from inbook.widgets.formats import abridge, counted, format_bytes, format_count, format_shape, one_line
from inbook.widgets.panel.parts import Block, Chart, Panel, Row, Table, Tile
from inbook.widgets.program.text import NO_ARENA, folded_text, savings, shape_text

MOST_KERNELS, MOST_BUFFERS, MOST_MEMBERS, LONGEST_NAME = 1500, 1500, 24, 120
STRIP, ARENA_TOP, ARENA = 19, 26, 170
HINT = "Click a kernel or a buffer. Each buffer spans the kernels that need it. Fused kernels are bolder."


def _source(member: Member) -> str:
    return ": ".join(filter(None, (member.place, member.code)))


def _layer(member: Member) -> str:
    return one_line(f"{member.layer} ({member.kind})" if member.layer else member.kind, LONGEST_NAME)


def _selection(number: int, kernel: Kernel) -> dict[str, object]:
    """It has the keys that a node of the graph has."""
    head, shape = kernel.members[0], list(kernel.shape or ())
    return {
        "name": kernel.name,
        "layer": head.layer,
        "shape": shape,
        "source": _source(head),
        "kernel": number,
    }


class _Plan:
    """The chart's blocks are the first kernels, then the largest buffers, then one for the other kernels."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.kernels = sheet, sheet.kernels[:MOST_KERNELS]
        areas = [each.nbytes * (each.last + 1 - each.first) for each in sheet.temporaries]
        shown = sorted(range(len(areas)), key=lambda at: -areas[at])[:MOST_BUFFERS]
        shown.sort(key=lambda at: (-sheet.temporaries[at].nbytes, at))
        self.block_of = {at: block for block, at in enumerate(shown, len(self.kernels))}

    def _name(self, number: int) -> str:
        return f"{number} {one_line(self.sheet.kernels[number].name, LONGEST_NAME)}"

    def _size(self, at: int) -> str:
        buffer = self.sheet.temporaries[at]
        return f"{format_shape(buffer.shape)} ({format_bytes(buffer.nbytes)})"

    def _buffer_block(self, at: int) -> Block:
        buffer, scale = self.sheet.temporaries[at], ARENA / (self.sheet.arena_bytes or 1)
        top, height = ARENA_TOP + ARENA - (buffer.start + buffer.nbytes) * scale, buffer.nbytes * scale
        tip = f"{self._size(at)}\nfrom {self._name(buffer.first)}\nto {self._name(buffer.last)}"
        phase, label = self.sheet.kernels[buffer.first].phase, format_shape(buffer.shape)
        return Block(buffer.first, buffer.last + 1, top, height, phase, False, label, tip)

    def chart(self) -> Chart:
        sheet, blocks = self.sheet, []
        for at, kernel in enumerate(self.kernels):
            is_fused, label = len(kernel.members) > 1, one_line(kernel.name, LONGEST_NAME)
            blocks.append(Block(at, at + 1, 0, STRIP, kernel.phase, is_fused, label, self._name(at)))
        blocks += map(self._buffer_block, self.block_of)
        if rest := len(sheet.kernels) - len(self.kernels):
            words = f"{rest:,} more kernels"
            blocks.append(
                Block(len(self.kernels), len(sheet.kernels), 0, STRIP, "other", False, words, words)
            )
        levels, height = [(STRIP / 2, "kernels")], STRIP + 2
        if sheet.temporaries:
            height = ARENA_TOP + ARENA
            levels += (ARENA_TOP + 6, format_bytes(sheet.arena_bytes)), (height - ARENA / 2, "arena")
            levels.append((height - 6, "0"))
        legend = [(phase, phase) for phase in dict.fromkeys(kernel.phase for kernel in sheet.kernels)]
        return Chart("Memory plan, kernel by kernel", len(sheet.kernels), "", height, blocks, levels, legend)

    def _kernel_row(self, number: int) -> Row:
        kernel = self.sheet.kernels[number]
        members = [*kernel.members, *kernel.folded]
        facts = [
            (each.op, one_line(" · ".join(filter(None, (_layer(each), _source(each)))), 2 * LONGEST_NAME))
            for each in members[:MOST_MEMBERS]
        ]
        facts += [("", f"… {len(members) - MOST_MEMBERS:,} more")] * (len(members) > MOST_MEMBERS)
        for word, buffers in (("reads", kernel.reads), ("writes", kernel.writes)):
            facts += [(word, f"{abridge([*map(self._size, buffers)])} in the arena")] * bool(buffers)
        lit = [self.block_of[at] for at in (*kernel.writes, *kernel.reads) if at in self.block_of]
        layer, flops = _layer(kernel.members[0]), format_count(kernel.flops)
        cells = [layer, kernel.phase, shape_text(kernel), flops if kernel.flops else "", str(number)]
        tags = ["fused"] * (len(kernel.members) > 1)
        tags += [folded_text(kernel)] * bool(kernel.folded) + ["packed once"] * kernel.keeps_packed
        lit += [number] * (number < len(self.kernels))
        name = one_line(kernel.name, LONGEST_NAME)
        return Row(name, "", cells, _selection(number, kernel), facts, lit, tags)

    def _buffer_row(self, at: int) -> Row:
        buffer, block = self.sheet.temporaries[at], self.block_of[at]
        maker, ends = self.sheet.kernels[buffer.first], (buffer.first, buffer.last)
        layer, size = _layer(maker.members[0]), format_bytes(buffer.nbytes)
        cells = [one_line(maker.name, LONGEST_NAME), layer, size, format_bytes(buffer.start), *map(str, ends)]
        selection = _selection(buffer.first, maker) | {"shape": list(buffer.shape), "buffer": at}
        facts = [
            ("made by", f"{self._name(buffer.first)} · {one_line(_source(maker.members[0]))}"),
            ("last used by", self._name(buffer.last)),
            ("bytes", f"{buffer.start:,} to {buffer.start + buffer.nbytes:,} of the arena"),
        ]
        lit = [block, *(number for number in ends if number < len(self.kernels))]
        return Row(format_shape(buffer.shape), buffer.dtype, cells, selection, facts, lit)

    def _kernel_table(self, label: str, numbers: list[int]) -> Table:
        rows, headings = (
            [*map(self._kernel_row, numbers[:MOST_KERNELS])],
            ("Layer", "Phase", "Result", "FLOPs", "#"),
        )
        return Table(label, "Kernel", headings, rows, 3, (2, 3), len(numbers) - len(rows))

    def tables(self) -> dict[str, Table]:
        kernels, buffers = self.sheet.kernels, [*map(self._buffer_row, self.block_of)]
        fused = [at for at, kernel in enumerate(kernels) if len(kernel.members) > 1 or kernel.folded]
        headings = "Made by", "Layer", "Size", "Offset", "From", "To"
        left_out = len(self.sheet.temporaries) - len(buffers)
        return {
            "kernels": self._kernel_table("All kernels", [*range(len(kernels))]),
            "fused": self._kernel_table("Fused", fused),
            "buffers": Table("Buffers", "Buffer", headings, buffers, 2, (1, 3), left_out),
        }


def panel_of(sheet: Sheet) -> Panel:
    count, buffers = len(sheet.kernels), len(sheet.temporaries)
    title = f"kernel{'s' * (count != 1)} for {counted(sheet.recorded, 'op')}"
    arena = f"{format_bytes(sheet.temporary_bytes)} in all; at most {format_bytes(sheet.ideal_bytes)} at once"
    tiles = [
        Tile(f"{count:,}", title, savings(sheet)),
        Tile(format_bytes(sheet.arena_bytes), f"arena for {counted(buffers, 'buffer')}", arena)
        if buffers
        else Tile("No", "arena", NO_ARENA),
        Tile(format_bytes(sheet.result_bytes), "of results", "made afresh at each call"),
    ]
    if not count:
        return Panel(tiles, [])
    plan = _Plan(sheet)
    note = f"The plan shows only the {MOST_BUFFERS:,} buffers that take the most room for the longest."
    return Panel(tiles, [note] * (buffers > MOST_BUFFERS), plan.chart(), plan.tables(), HINT)
