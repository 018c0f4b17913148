"""What the earlier steps of a loop needed, so that later ones can start there."""

from collections.abc import Hashable
from typing import TypeAlias

# After this many steps the data may have become easier, so the planner starts from the bottom.
STEPS_BETWEEN_PLANS = 25

# A plan's sizes, as in its report. The exact sum has none.
Sizes: TypeAlias = dict[str, int]


class Memory:
    """A starting point for each kind of problem. Results are checked wherever a plan starts."""

    def __init__(self) -> None:
        self._sizes: dict[Hashable, Sizes] = {}
        self._steps: dict[Hashable, int] = {}

    def recall(self, key: Hashable) -> Sizes | None:
        steps = self._steps[key] = (self._steps.get(key, -1) + 1) % STEPS_BETWEEN_PLANS
        return self._sizes.get(key) if steps else None

    def keep(self, key: Hashable, sizes: Sizes) -> None:
        self._sizes[key] = sizes
