"""This process's time and traffic, when it trains beside others."""

import os

from inbook.diagnose.evidence import Evidence
from inbook.diagnose.record import RankFigures
from inbook.distributed.world import present


class RankClock:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.world = world = present.world if present.world and present.world.size > 1 else None
        if world:
            self._seconds, self._bytes, world.is_watched = world.seconds, world.bytes_sent, True
            evidence.drift = world.drift
            world.drift.clear()

    def catch_up(self) -> None:
        if world := self.world:
            evidence, talking = self.evidence, world.seconds - self._seconds
            own = evidence.steps, evidence.seconds - talking, talking, world.bytes_sent - self._bytes
            evidence.ranks = [RankFigures(world.rank, os.uname().nodename, *own)]

    def stop(self) -> None:
        if self.world:
            self.world.is_watched, self.evidence.drift = False, self.evidence.drift.copy()
