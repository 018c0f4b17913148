"""The installed package as a whole: its names, what it loads, and its docstrings' examples."""

import doctest
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slicewise as sw

SOURCE = Path(sw.__file__).parent
HEAVY = {
    "scipy.stats",
    "torch",
    "triton",
    "jax",
    "sklearn",
    "dask",
    "matplotlib",
    "pandas",
    "polars",
}


def run_python(source, **options):
    command = [sys.executable, "-W", "error", "-c", source]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_every_public_name_exists():
    assert dir(sw) == sorted(sw.__all__)
    assert [name for name in sw.__all__ if getattr(sw, name).__doc__ is None] == []
    with pytest.raises(AttributeError, match="attribute kernel_sums"):
        _ = sw.kernel_sums


LOADING = """
import sys
import slicewise as sw
print(*sys.modules)
from slicewise import *
import numpy as np
sw.kernel_sum(np.random.default_rng(0).random((10_000, 5)))
print(*sys.modules)
"""


def test_no_optional_package_is_loaded():
    on_import, in_use = (set(line.split()) for line in run_python(LOADING))
    assert "slicewise" in on_import
    assert not on_import & {*HEAVY, "duckdb", "click", "rich"}
    assert not in_use & HEAVY


READ_ONLY = """
import slicewise as sw
print(sw.__file__)
print(sw.kernel_sum([[0, 0], [3, 4]], kernel="energy")[0], sw.directions(64, 3).shape)
"""


def test_a_read_only_install(tmp_path):
    # Permissions do not stop root, so plain files stand where the caches' folders would go.
    install = shutil.copytree(SOURCE, tmp_path / "slicewise", ignore=lambda *_: ["__pycache__"])
    for folder in [path for path in (install, *install.rglob("*")) if path.is_dir()]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    before = set(tmp_path.rglob("*"))
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    output = run_python(READ_ONLY, env=environment | {"PYTHONPATH": str(tmp_path)}, cwd=tmp_path)
    assert output == [str(install / "__init__.py"), "-5.0 (64, 3)"]
    assert set(tmp_path.rglob("*")) == before


def modules_with_examples():
    paths = [path for path in sorted(SOURCE.rglob("*.py")) if ">>> " in path.read_text("utf-8")]
    names = [".".join(path.relative_to(SOURCE.parent).with_suffix("").parts) for path in paths]
    return [name.removesuffix(".__init__") for name in names]


@pytest.mark.parametrize("name", modules_with_examples())
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, names = importlib.import_module(name), {"np": np, "sw": sw}
    result = doctest.testmod(module, extraglobs=names, optionflags=doctest.ELLIPSIS, verbose=False)
    assert result.attempted > 0
    assert result.failed == 0
