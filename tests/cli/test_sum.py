"""`slicewise sum`, from the words typed to the numbers written."""

import io
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import slicewise
from slicewise.cli import main
from slicewise.kernels import KERNELS
from slicewise.methods import METHODS

LETTERS = Path(__file__).parents[2] / "data" / "letters.csv.gz"
X, Y, W = np.split(np.random.default_rng(0).normal(size=(90, 2)), [30, 60])


def gaussian(x, y, scale=1.0):
    return np.exp(-cdist(y, x, "sqeuclidean") / (2 * scale**2))


def save(name, values, header):
    np.savetxt(name, values, delimiter=",", header=header, comments="")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("x.csv", X, "a,b")
    save("y.csv", Y[:, ::-1], "B,A")
    save("xw.csv", np.hstack([W, X]), "w,=v,a,b")
    save("w.csv", W[:, 0], "w")
    for name, values in {"x": X, "y": Y, "w": W}.items():
        np.save(name, values)


@pytest.fixture
def run(capsys):
    def run(words, *more, status=0):
        assert main(["sum", *words.split(), *more]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("x.csv", gaussian(X, X).sum(1)),
        ("x.csv x.csv", gaussian(X, X).sum(1)),
        ("x.csv y.csv", gaussian(X, Y).sum(1)),
        ("x.npy y.npy --weights w.npy", gaussian(X, Y) @ W),
        ("x.csv y.npy --weights w.csv", gaussian(X, Y) @ W[:, 0]),
        ("xw.csv y.csv --weights W --ignore =v", gaussian(X, Y) @ W[:, 0]),
        ("xw.csv y.csv --weights w,=v", gaussian(X, Y) @ W),
        ("xw.csv y.csv --columns a", gaussian(X[:, :1], Y[:, :1]).sum(1)),
        ("x.npy y.npy --weights 1", gaussian(X[:, 1:], Y[:, 1:]) @ X[:, 0]),
    ],
)
def test_sums_equal_brute_force(run, words, expected):
    run(f"{words} --scale 1 --tol 0 -o s.npy")
    np.testing.assert_allclose(np.load("s.npy"), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("words", "function"),
    [
        ("energy", lambda r: -r),
        ("Riesz --power 1.5", lambda r: -(r**1.5)),
        ("matern --nu 0.5 --scale 2", lambda r: np.exp(-r / 2)),
        ("rational-quadratic --alpha 2 --scale 1", lambda r: (1 + r**2 / 4) ** -2),
    ],
)
def test_kernel_parameters(run, words, function):
    run(f"x.npy y.npy -o s.npy --tol 0 --kernel {words}")
    np.testing.assert_allclose(np.load("s.npy"), function(cdist(Y, X)).sum(1), rtol=1e-9)


def test_standard_output_holds_only_the_sums(run):
    out, err = run("xw.csv --weights w,=v --scale 1.5 --tol 0")
    assert out.startswith("sum_w,sum_=v\n")
    sums = np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1)
    np.testing.assert_allclose(sums, gaussian(X, X, 1.5) @ W, rtol=1e-10, atol=1e-12)
    for words in ("Gaussian(scale=1.5)", "method   exact", "error    0 ", "time "):
        assert words in err


def test_letters_within_the_tolerance(run):
    out, _ = run("-o s.csv --scale 12 --seed 0", str(LETTERS))
    assert "left out column 'letter'" in out
    points = np.loadtxt(LETTERS, delimiter=",", skiprows=1, usecols=range(1, 17))
    exact = gaussian(points, points[::100], 12).sum(1)
    assert np.abs(np.loadtxt("s.csv", skiprows=1)[::100] - exact).sum() <= 1e-3 * exact.sum()


def test_a_forced_method_is_obeyed_and_repeatable(run):
    words = "x.npy --method features --count 16 --sampling iid --seed"
    first, again, other = (run(words, seed) for seed in "112")
    assert first.out == again.out != other.out
    assert "method   features (16 " in first.err
    assert "OVER --tol" in first.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "SOURCES"),
        ("absent.csv", "cannot read absent.csv"),
        ("x.csv --tol abc", "--tol"),
        ("x.csv --tol -1", "--tol must be"),
        ("x.csv --scale 0", "scale must be"),
        ("x.csv --seed -1", "--seed"),
        ("x.csv --kernel gauss", "'gaussian'"),
        ("x.csv --kernel energy --scale 1", "--scale does not apply to --kernel energy"),
        ("x.csv --count 8", "--count does not apply to --method auto"),
        ("x.csv --encoding runes", "--encoding"),
        ("x.csv --weights z", "neither a file nor columns"),
        (f"x.csv --weights {LETTERS.name}", "has 20,000 rows but x.csv has 30"),
        ("x.csv xw.csv", "only xw.csv has numbers in 'w', '=v'"),
        ("x.csv -o ./x.csv", "also an input"),
        ("x.csv --weights w.npy -o w.npy", "also an input"),
        ("absent.csv -o nowhere/s.csv", "folder does not exist"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(run, words, message):
    Path(LETTERS.name).symlink_to(LETTERS)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(f"-o s.csv {words}", status=2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_stay_text_on_the_terminal(run):
    _, err = run("", "[bold]\x1b[2J\n.csv", status=2)
    assert "cannot read [bold]\\x1b[2J\\n.csv" in err


def test_ctrl_c_leaves_nothing(run, monkeypatch):
    def interrupt(*_, **__):
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(slicewise, "kernel_sum_with_report", interrupt)
    before = set(Path().iterdir())
    # A job that a shell starts in the background ignores the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run("x.csv -o s.csv", status=130).err == "slicewise: interrupted\n"
    finally:
        signal.signal(signal.SIGINT, previous)
    assert set(Path().iterdir()) == before


def test_small_jobs_load_no_slow_package():
    program = (
        "import sys; from slicewise.cli import main;"
        "assert main(['sum', 'x.npy']) == main(['distance', 'x.npy', 'y.npy']) == 0;"
        "assert not {'numba', 'scipy', 'duckdb'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)


def test_help_lists_every_choice_without_loading_the_reader():
    command = [sys.executable, "-X", "importtime", "-m", "slicewise", "sum", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [name for name in [*KERNELS, *METHODS] if name not in result.stdout] == []
    assert "duckdb" not in result.stderr
