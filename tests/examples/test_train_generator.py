"""A quick run of the generator example."""

import torch

from examples import train_generator


def test_every_loss_trains_the_generator(tmp_path):
    with torch.random.fork_rng():
        distances = train_generator.main(["--quick", "--output", str(tmp_path)])
    assert len(distances) == 4
    assert all(after < before / 10 for before, after in distances.values()), distances
    assert (tmp_path / "train_generator.png").stat().st_size > 1000
