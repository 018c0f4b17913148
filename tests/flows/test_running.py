"""Watching, stopping and drawing a flow."""

import signal
import threading
import time

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import slicewise as sw
from tests.flows.judge import ENERGY, blobs

X, Y = blobs(30, 45)


def test_the_callback_sees_copies_of_every_state_and_can_stop():
    seen = []

    def watch(state):
        seen.append((state.step, state.loss, state.particles.copy()))
        state.particles[:] = np.nan
        return state.step == 7

    found = sw.flow(X, Y, callback=watch, snapshots=range(100), rng=0)
    steps, losses, states = zip(*seen, strict=True)
    assert (found.stop, found.steps, steps) == ("callback", 7, tuple(range(8)))
    np.testing.assert_array_equal(found.losses, losses)
    np.testing.assert_array_equal(found.trajectory, states)
    np.testing.assert_array_equal(found.particles, states[-1])
    assert sw.flow(X, Y, steps=3, callback=lambda state: state.loss).stop == "steps"


@pytest.mark.parametrize(
    ("snapshots", "steps", "kept"),
    [
        (1, 9, [9]),
        (2, 9, [0, 9]),
        (3, 99, [0, 9, 99]),
        (50, 4, [0, 1, 2, 3, 4]),
        ([6, 2, 50], 9, [2, 6, 9]),
        (2, 0, [0]),
    ],
)
def test_the_trajectory_is_thinned(snapshots, steps, kept):
    found = sw.flow(X, Y, steps=steps, snapshots=snapshots, rng=0)
    whole = sw.flow(X, Y, steps=steps, snapshots=steps + 1, rng=0)
    assert found.trajectory_steps.tolist() == kept
    np.testing.assert_array_equal(found.trajectory, whole.trajectory[kept])


def test_early_stopping():
    found = sw.flow(X, Y, patience=10, rng=0)
    assert (found.stop, found.losses.argmin()) == ("plateau", found.steps - 10)
    assert sw.flow(X, Y[:30], rng=0).stop == "settled"
    assert sw.flow(X, Y[:30], move_tol=0, rng=0).steps == 300


def test_ctrl_c_returns_the_particles_so_far():
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    start = lambda state: timer.start() if state.step == 2 else None  # noqa: E731
    began = time.monotonic()
    found = sw.flow(X, Y, divergence=ENERGY, steps=10**8, callback=start, rng=0)
    assert found.stop == "interrupted"
    assert time.monotonic() - began < 20
    assert found.trajectory_steps[-1] == found.steps >= 2
    assert found.losses[-1] == pytest.approx(ENERGY(found.particles, Y))


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    sw.flow(X, Y, steps=5)
    assert capsys.readouterr() == ("", "")
    found = sw.flow(X, Y, steps=5, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "5/5" in err
    assert f"loss {found.losses[-1]:.4g}" in err


@pytest.fixture
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("_figures")
class TestPlots:
    def test_panels_show_the_states(self):
        found = sw.flow(X, Y, steps=20, snapshots=[0, 5, 10, 15], rng=0)
        figure = sw.plot_flow(found, panels=3)
        assert [ax.get_title() for ax in figure.axes] == ["step 0", "step 10", "step 20"]
        target, particles = figure.axes[-1].collections
        np.testing.assert_array_equal(target.get_offsets(), Y)
        np.testing.assert_array_equal(particles.get_offsets(), found.particles)

    @pytest.mark.parametrize(("count", "dim"), [(1, 1), (9, 1), (1, 5), (9, 5)])
    def test_other_dimensions(self, count, dim):
        ax = sw.plot_flow(sw.flow(*blobs(count, dim=dim), rng=0)).axes[-1]
        np.testing.assert_allclose(
            *(np.sort(dots.get_offsets(), axis=0) for dots in ax.collections), atol=1e-6
        )

    def test_svgd_has_no_target(self):
        assert len(sw.plot_flow(sw.svgd(X[:9], lambda z: -z, steps=2)).axes[0].collections) == 1

    def test_losses_with_names_that_stay_text(self):
        found = sw.flow(X, Y, steps=5, rng=0)
        ax = sw.plot_losses({"_a $\\nonsense$": found})
        ax.figure.canvas.draw()
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), found.losses)
        assert ax.get_legend().get_texts()[0].get_text() == "_a $\\nonsense$"
        assert (ax.get_yscale(), sw.plot_losses(sw.flow(Y, Y)).get_yscale()) == ("log", "linear")
        with pytest.raises(sw.InputError, match="result must be"):
            sw.plot_losses(found.losses)

    def test_an_animation_has_a_frame_a_snapshot(self, tmp_path):
        movie = sw.animate_flow(sw.flow(X, Y, steps=9, snapshots=3, rng=0))
        movie.save(tmp_path / "flow.gif", writer="pillow", dpi=30)
        with Image.open(tmp_path / "flow.gif") as image:
            assert image.n_frames == 3
