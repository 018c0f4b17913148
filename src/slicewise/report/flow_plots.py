"""Pictures of a flow: its particles, its loss and an animation. They need matplotlib."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from slicewise._core.errors import InputError, check_count, check_number
from slicewise._core.extras import require
from slicewise._core.inputs import as_numbers
from slicewise._core.types import Floats
from slicewise.flows.result import FlowResult
from slicewise.flows.scales import some_rows

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PARTICLES, TARGET = "#d95f02", "#9db4cc"
# More points than this only hide each other.
MOST_POINTS = 5000
PANELS_A_ROW, PANEL_INCHES = 6, 2.6


class _Scene:
    """A flow in the plane: as it is, as distribution functions, or on its two principal axes."""

    def __init__(self, result: FlowResult) -> None:
        _check(result)
        states = as_numbers("trajectory", result.trajectory)
        states = states.reshape(*states.shape[:2], -1)
        self._steps, self._dim = result.trajectory_steps, states.shape[2]
        goal = some_rows(states[-1] if result.target is None else result.target, MOST_POINTS)
        self._middle, self._axes = goal.mean(axis=0), None
        if self._dim > 2:
            rows = some_rows(goal, 512) - self._middle
            self._axes = np.linalg.svd(np.vstack([rows, rows]), full_matrices=False).Vh[:2].T
        self.states = [self._in_plane(some_rows(state, MOST_POINTS)) for state in states]
        self._target = None if result.target is None else self._in_plane(goal)
        shown = np.concatenate([*self.states, self._in_plane(goal)])
        self._corners = np.array([shown.min(axis=0), shown.max(axis=0)])
        # Columns in like units keep their shape.
        widths = np.ptp(shown, axis=0)
        self._square = self._dim > 1 and widths.max() < 3 * widths.min()

    def _in_plane(self, rows: Floats) -> Floats:
        if self._dim == 1:
            return np.column_stack([np.sort(rows[:, 0]), (np.arange(len(rows)) + 0.5) / len(rows)])
        return rows if self._axes is None else (rows - self._middle) @ self._axes

    def title(self, index: int) -> str:
        return f"step {self._steps[index]:,}"

    def draw(self, ax: "Axes", index: int) -> Any:
        """Draw one state on axes that fit all of them, and return the particles' artist."""
        size = float(np.clip(3000 / len(self.states[0]), 1, 12))
        if self._target is not None:
            across, up = self._target.T
            ax.scatter(across, up, s=3 * size, color=TARGET, lw=0, label="target")
        across, up = self.states[index].T
        dots = ax.scatter(across, up, s=size, color=PARTICLES, lw=0, label="particles")
        ax.update_datalim(self._corners)
        ax.autoscale_view()
        ax.set(title=self.title(index), aspect="equal" if self._square else "auto")
        if self._dim == 1:
            ax.set(xlabel="value", ylabel="share below")
        elif self._dim > 2:
            ax.set(xlabel="principal axis 1", ylabel="principal axis 2")
        return dots


def _check(result: object) -> None:
    if not isinstance(result, FlowResult):
        raise InputError(f"result must be what flow or svgd returned, not {type(result).__name__}")


def _pyplot() -> Any:
    return require("matplotlib.pyplot", "plot")


def plot_flow(result: FlowResult, *, panels: int = 6) -> "Figure":
    """Draw the particles over the target, at up to `panels` of the flow's `snapshots`.

    One dimension is drawn as distribution functions, and more than two on the target's first
    two principal axes.

    Example:
        >>> from slicewise import flow
        >>> len(plot_flow(flow([0.0, 1.0], [5.0, 7.0])).axes)
        2
    """
    scene = _Scene(result)
    count = min(check_count("panels", panels), len(scene.states))
    rows, columns = -(-count // PANELS_A_ROW), min(count, PANELS_A_ROW)
    size = (PANEL_INCHES * columns + 0.4, PANEL_INCHES * rows + 0.4)
    figure: Figure = _pyplot().figure(figsize=size, layout="constrained")
    indices = np.linspace(len(scene.states) - 1, 0, count).round().astype(int)[::-1]
    for place, index in enumerate(indices):
        ax = figure.add_subplot(rows, columns, place + 1)
        scene.draw(ax, index)
        ax.label_outer()
    figure.legend(
        *ax.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        frameon=False,
        markerscale=2,
    )
    return figure


def plot_losses(
    results: FlowResult | Mapping[str, FlowResult], *, ax: "Axes | None" = None
) -> "Axes":
    """Draw the loss against the step, for one flow or for several by name.

    Example:
        >>> from slicewise import flow
        >>> plot_losses(flow([0.0, 1.0], [5.0, 7.0])).get_ylabel()
        'loss'
    """
    named = results if isinstance(results, Mapping) else {"": results}
    if not named:
        raise InputError("results is empty")
    for result in named.values():
        _check(result)
    if ax is None:
        ax = _pyplot().subplots(figsize=(5, 3.2), layout="constrained")[1]
    lines = [ax.plot(result.losses)[0] for result in named.values()]
    losses = np.concatenate([result.losses for result in named.values()])
    if losses.any() and losses.min() >= 0:
        ax.set_yscale("log")
    ax.set(xlabel="step", ylabel="loss")
    if isinstance(results, Mapping):
        for label in ax.legend(lines, list(map(str, named))).get_texts():
            label.set_parse_math(False)
    return ax


def animate_flow(result: FlowResult, *, fps: float = 8) -> "FuncAnimation":
    """Return an animation with a frame for each of the flow's `snapshots`.

    Write it with `.save("flow.gif")`, or show it in a notebook with `.to_jshtml()`.

    Example:
        >>> from slicewise import flow
        >>> movie = animate_flow(flow([0.0, 1.0], [5.0, 7.0]))
        >>> "step" in movie.to_jshtml().lower()
        True
    """
    scene, interval = _Scene(result), 1000 / check_number("fps", fps, above=0)
    figure, ax = _pyplot().subplots(figsize=(4.5, 4.5), layout="constrained")
    dots = scene.draw(ax, 0)

    def show(index: int) -> None:
        dots.set_offsets(scene.states[index])
        ax.set_title(scene.title(index))

    animation: FuncAnimation = require("matplotlib.animation", "plot").FuncAnimation(
        figure, show, frames=len(scene.states), interval=interval
    )
    return animation
