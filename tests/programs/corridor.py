"""An environment for the reinforcement-learning programs: walk right to reach the reward."""

import numpy as np


class Corridor:
    def reset(self):
        self.place, self.steps = 2, 0
        return self.observe()

    def observe(self):
        return np.array([self.place / 4, self.steps / 8])

    def step(self, action):
        self.place += 1 if action else -1
        self.steps += 1
        return self.observe(), 1.0 if self.place == 4 else -0.1, self.place in (0, 4) or self.steps == 8
