"""Gives everything in a box a row and a track. It depends on no sizes, so it holds as boxes open and close.

Each node stands as low as its users allow. The longest chain keeps one track, and other inputs stand
to its left or right in the op's own order. A wire that skips rows follows a free track, its lane.
"""

from inbook.widgets.graph.items import ENTRY, EXIT, Grid, Item, Port, Target, Trunk

MOST_CHANNELS = 6


class _Arranger:
    def __init__(self, box: Item) -> None:
        self.box, self.children = box, len(box.children)
        self.first_exit = self.children + box.input_ports
        count = self.first_exit + len(box.leaving)
        self.users: list[list[int]] = [[] for _ in range(count)]
        self.sources: list[list[tuple[int, int]]] = [[] for _ in range(count)]  # (port, node)
        for source, targets in box.links.items():
            for target in targets:
                self.users[self.node(source)].append(self.node(target))
                self.sources[self.node(target)].append((target.number, self.node(source)))
        self.rows, self.depths = self._rows(), [0] * count
        for node in (*range(self.children), *range(self.first_exit, count)):
            self.depths[node] = 1 + max((self.depths[source] for _, source in self.sources[node]), default=-1)
        self.tracks: dict[int, int] = {}
        self.taken: set[tuple[int, int]] = set()

    def node(self, port: Port) -> int:
        return {ENTRY: self.children + port.number, EXIT: self.first_exit + port.number}.get(
            port.child, port.child
        )

    def _rows(self) -> list[int]:
        heights = [0] * len(self.users)
        for node in reversed(range(self.children)):
            heights[node] = 1 + max((heights[user] for user in self.users[node]), default=0)
        top = max(heights) + bool(self.box.inputs)
        heights[self.children : self.first_exit] = [top] * self.box.input_ports
        return [top - height for height in heights]

    def turn(self, node: int) -> int:
        return min((self.rows[user] for user in self.users[node]), default=self.rows[node] + 1)

    def claim(self, rows: range, track: int, side: int) -> int:
        while any((row, track) in self.taken for row in rows):
            track += side
        self.taken.update((row, track) for row in rows)
        return track

    def main_input(self, node: int) -> tuple[int, int]:
        inputs = sorted(self.sources[node])
        near = [pair for pair in inputs if self.turn(pair[1]) == self.rows[node]] or inputs
        deepest = max(self.depths[source] for _, source in near)
        ties = [pair for pair in near if self.depths[pair[1]] == deepest]
        return ties[(len(ties) - 1) // 2]

    def place(self, node: int, track: int, side: int) -> None:
        self.tracks[node] = track = self.claim(range(self.rows[node], self.turn(node)), track, side)
        if not self.sources[node]:
            return
        main = self.main_input(node)
        if node < self.children:
            self.box.children[node].main_port = main[0]
        for pair in sorted(self.sources[node], key=lambda pair: (pair != main, abs(pair[0] - main[0]))):
            if pair[1] not in self.tracks and self.turn(pair[1]) == self.rows[node]:
                way = -1 if pair < main else 1
                self.place(pair[1], track + way * (pair != main), side if pair == main else way)

    def arrange(self) -> Grid:
        for node in sorted(range(len(self.rows)), key=lambda node: (-self.rows[node], -self.depths[node])):
            if node not in self.tracks:
                self.place(node, 0, 1)
        turning: list[dict[Port, int]] = [{} for _ in range(max(self.rows) + 1)]

        def channel(row: int, source: Port) -> int:
            return turning[row].setdefault(source, len(turning[row]) % MOST_CHANNELS)

        def reach(source: Port) -> int:
            return max(self.rows[self.node(target)] for target in self.box.links[source])

        # Short wires choose first, so that long ones go round them.
        trunks = []
        for source in sorted(self.box.links, key=lambda port: reach(port) - self.rows[self.node(port)]):
            node, targets, lane = self.node(source), list(self.box.links[source]), None
            turn, last = self.turn(node), max(targets, key=lambda port: self.rows[self.node(port)])
            if reach(source) > turn:
                side = -1 if (last.number, node) < self.main_input(self.node(last)) else 1
                lane = self.claim(range(turn, reach(source)), self.tracks[node], side)
            ends = [
                Target(end, 0 if end >= self.first_exit else port.number, channel(self.rows[end], source))
                for port in targets
                for end in [self.node(port)]
            ]
            port = 0 if source.child == ENTRY else source.number
            trunks.append(
                Trunk(node, port, turn, channel(turn, source), lane, ends, source in self.box.tracked)
            )
        cells = [(row, self.tracks[node]) for node, row in enumerate(self.rows)]
        return Grid(cells, trunks, [min(len(each), MOST_CHANNELS) for each in turning], self._breaks(trunks))

    def _breaks(self, trunks: list[Trunk]) -> list[int]:
        """Rows that a single tensor reaches, straight from the row above."""
        crossing: dict[int, list[Trunk]] = {}
        for trunk in trunks:
            for row in range(self.rows[trunk.node], max(self.rows[end.node] for end in trunk.targets)):
                crossing.setdefault(row + 1, []).append(trunk)
        rows = sorted(self.rows[: self.children])
        return [
            row
            for row in range(rows[0] + 1, rows[-1] + 1)
            if [self.rows[trunk.node] + 1 for trunk in crossing.get(row, ())] == [row]
        ]


def arrange(box: Item) -> Grid:
    return _Arranger(box).arrange()
