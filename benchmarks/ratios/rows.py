"""What a row of the table is, and how one of its cells is measured."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from numba.core.event import install_timer

from benchmarks.ratios.data import Case
from benchmarks.timing import SETTLE_SECONDS, timed

# Does what a user does only once, such as converting arrays, and returns the call to time.
Prepare = Callable[[Case], Callable[[], Any]]
# The relative error of a call's result, or NaN where the truth is out of reach.
Judge = Callable[[Case, Any], float]

# A warm call that takes longer is timed once.
LONG_SECONDS = 0.5
# An approximate peer's setting is chosen on this many points.
TRIAL_POINTS = 10_000


@dataclass(frozen=True)
class Peer:
    """Past `most_points` a peer is timed there, and scaled by a power no higher than its true one.

    An approximate peer has `finer` settings, which are tried in turn until one is accurate enough.
    """

    name: str
    prepare: Prepare
    power: float
    most_points: int = 10_000
    finer: tuple[Prepare, ...] = ()
    dims: tuple[int, ...] | None = None
    # Seconds that do not grow with the points, such as a script's imports.
    start_up: Callable[[], float] = float


@dataclass(frozen=True)
class Row:
    """One feature through one interface.

    An approximate peer must be as accurate as slicewise, or within a quarter of `tol`.
    `most_points` gives, by dimension, a size to stand in for a million where that takes minutes.
    """

    feature: str
    interface: str
    prepare: Prepare
    peers: Sequence[Peer]
    judge: Judge
    tol: float
    most_points: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    points: int
    seconds: float
    error: float
    peer: str
    peer_seconds: float
    peer_error: float
    scaled: bool

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _run(prepare: Prepare, judge: Judge, case: Case) -> tuple[float, float]:
    """Return the seconds and the error."""
    call, compiling = prepare(case), [0.0]
    time.sleep(SETTLE_SECONDS if case.count > 1000 else 0)
    with install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    # A first call may also import modules.
    if seconds < LONG_SECONDS * (4 if case.count <= 100 else 1) or sum(compiling) > 0.1 * seconds:
        seconds, result = timed(call, seconds=0.1, warm=False)
    return seconds, judge(case, result)


_run_peer = cache(_run)


def _peer_cell(peer: Peer, judge: Judge, case: Case, enough: float) -> tuple[float, float, Peer]:
    part = replace(case, count=min(case.count, peer.most_points))
    trial = replace(part, count=min(part.count, TRIAL_POINTS))
    for prepare in (peer.prepare, *peer.finer):
        if not peer.finer or _run_peer(prepare, judge, trial)[1] <= enough:
            seconds, error = _run_peer(prepare, judge, part)
            return peer.start_up() + seconds * (case.count / part.count) ** peer.power, error, peer
    return math.inf, math.nan, peer


def measure(row: Row, case: Case) -> Cell:
    case = replace(case, count=min(case.count, row.most_points.get(case.dim, case.count)))
    seconds, error = _run(row.prepare, row.judge, case)
    enough = max(row.tol / 4, error)
    peers = (peer for peer in row.peers if peer.dims is None or case.dim in peer.dims)
    peer_seconds, peer_error, peer = min(
        (_peer_cell(peer, row.judge, case, enough) for peer in peers), key=lambda found: found[0]
    )
    scaled = case.count > peer.most_points
    return Cell(case.count, seconds, error, peer.name, peer_seconds, peer_error, scaled)
