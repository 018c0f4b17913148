"""`slicewise flow`, from the words typed to the files written."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import slicewise as sw
from slicewise.cli import main
from slicewise.cli.progress import Progress
from tests.flows.judge import blobs

X, Y = blobs(20, 30)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("x.csv", X, delimiter=",", header="a,b c", comments="")
    np.savetxt("y.csv", Y[:, ::-1], delimiter=",", header="b c,a", comments="")


@pytest.fixture
def run(capsys):
    def run(words, status=0):
        assert main(["flow", "x.csv", "y.csv", *words.split()]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {}),
        ("--patience 2", {"patience": 2}),
        ("--divergence energy", {"divergence": sw.SquaredMMD("energy")}),
        (
            "--scale 0.3 --momentum 0.5 --no-anneal --step 0.2",
            {
                "divergence": sw.SquaredMMD(sw.Gaussian(0.3)),
                "scheme": sw.Momentum(0.2, momentum=0.5, anneal=False),
            },
        ),
        (
            "--metric l2 --smoother 0.5 --count 3 --noise 0.1 --decay --fixed-slices",
            {
                "divergence": sw.Sliced(sw.L2(0.5), 3),
                "scheme": sw.Euler(noise=0.1, decay=True, slices="fixed"),
            },
        ),
    ],
)
def test_options_reach_the_library(run, words, options):
    out, err = run(f"--steps 20 --seed 1 {words}")
    expected = sw.flow(X, Y, steps=20, rng=1, **options)
    assert out.startswith("a,b c\n")
    np.testing.assert_array_equal(
        np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1), expected.particles
    )
    assert str(expected) in err


def test_weights_of_the_target(run):
    weights = np.linspace(0, 1, len(Y))
    np.savetxt("y.csv", np.c_[weights, Y], delimiter=",", header="w,a,b c", comments="")
    assert "x.csv: has no column 'w'" in run("--steps 5 --seed 1 --weights w -o p.npy").out
    expected = sw.flow(X, Y, target_weights=weights, steps=5, rng=1)
    np.testing.assert_array_equal(np.load("p.npy"), expected.particles)


def test_other_columns_are_copied_and_stay_text(run):
    Path("x.csv").write_text('id,a,name,b\n007,0,"Doe, J",0\n-8,1,=A1,0\n')
    Path("y.csv").write_text("a,b\n0,0\n1,0\n")
    assert run("--steps 0").out == """id,a,name,b\n007,0.0,"Doe, J",0.0\n-8,1.0,'=A1,0.0\n"""


def test_all_outputs(run):
    out, _ = run("--steps 2 --seed 1 -o p.npy --losses l.csv --plot f.png --animation f.gif")
    plt.close("all")
    expected = sw.flow(X, Y, steps=2, rng=1)
    np.testing.assert_array_equal(np.load("p.npy"), expected.particles)
    np.testing.assert_array_equal(np.loadtxt("l.csv", skiprows=1), expected.losses)
    with Image.open("f.png") as plot, Image.open("f.gif") as movie:
        assert (plot.format, movie.n_frames) == ("PNG", 3)
    assert out.count("wrote") == 4


def test_ctrl_c_writes_the_particles_so_far(run, monkeypatch):
    def interrupt(self, stage, fraction=None):
        if fraction == 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "__call__", interrupt)
    assert "in 5 steps (interrupted)" in run("--steps 10 --seed 1 -o p.npy", status=130).out
    np.testing.assert_array_equal(
        np.load("p.npy"), sw.flow(X, Y, steps=10, snapshots=[5], rng=1).trajectory[0]
    )


def test_a_halved_step_is_reported(run):
    assert (
        "warning     the Euler step was too long" in run("--scheme euler --step 1e9 --steps 3").err
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o x.csv", "is also an input"),
        ("-o p.csv --losses ./p.csv", "name the same file"),
        ("-o p.csv --plot f.txt", "must end in one of .png"),
        ("--scheme newton", "--scheme must be one of 'momentum', 'euler'"),
        ("--scheme momentum --noise 1", "--noise does not apply to --scheme momentum"),
        ("--scheme euler --divergence energy -o p.csv", "give Euler a step"),
    ],
)
def test_mistakes_write_nothing(run, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(words, status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
