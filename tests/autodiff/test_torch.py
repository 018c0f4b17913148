"""Types, devices, seeds and torch's transforms."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, grad, gradcheck
from torch.utils.checkpoint import checkpoint

import slicewise as sw
from slicewise import nn
from tests.autodiff.cases import arrays, assert_same_gradients, gap, leaves

SLICED = sw.Sliced(slices=2)


def summed(x, y, rng=None):
    return sw.kernel_sum(x, y, kernel=sw.SlicedKernel(slices=2), rng=rng).sum()


def product(x, y, rng=None):
    kernel = sw.SlicedKernel(slices=2)
    return (sw.KernelOperator(x, y, kernel=kernel, rng=rng) @ np.ones(len(x))).sum()


def each(*calls):
    return pytest.mark.parametrize(
        "call", calls, ids=lambda call: getattr(call, "__name__", "sliced")
    )


@each(sw.energy_distance, SLICED, summed, product)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_results_keep_their_type(dtype, call):
    x, y = leaves(*arrays()[:2], dtype=dtype)
    value = call(x, y, rng=0)
    assert (type(value), value.dtype, value.device) == (torch.Tensor, dtype, x.device)
    truth = call(x.double(), y.double(), rng=0)
    assert_same_gradients(value, truth, (x, y), 8 * torch.finfo(dtype).eps)


def test_results_that_record_no_gradient_keep_their_type_too():
    x, y = (torch.tensor(points, dtype=torch.bfloat16) for points in arrays()[:2])
    found = SLICED.estimate(x, y).error, SLICED.gradients(x, y).x, sw.kernel_sum_with_report(x)[0]
    assert {result.dtype for result in found} == {torch.bfloat16}


def test_mixed_arguments():
    x, y, _, _ = arrays()
    (single,) = leaves(x, dtype=torch.float32)
    assert sw.energy_distance(single, y).dtype == torch.float32
    assert sw.energy_distance(single, y.tolist()).dtype == torch.float32
    assert sw.energy_distance(single.half(), single.bfloat16()).dtype == torch.float32
    assert sw.energy_distance(single, torch.tensor(y).long()).dtype == torch.float64
    assert grad(sw.energy_distance(single, torch.tensor(y)), single)[0].dtype == torch.float32


def test_strided_tensors_are_read_rightly_and_left_untouched():
    x, y, _, _ = arrays()
    (columns,) = leaves(x.T.copy())
    (found,) = grad(sw.energy_distance(columns.T, y), columns)
    assert gap(found.T, sw.SquaredMMD("energy").gradients(x, y).x) < 1e-12
    assert (columns.detach().numpy() == x.T).all()


def test_cpu_tensors_are_not_copied():
    x, y = leaves(*arrays()[:2], dtype=torch.float32)

    class Address(sw.Divergence):
        def _estimate(self, samples, rng):
            raise AssertionError

        def _gradients(self, samples, rng, wanted):
            assert (wanted.x, wanted.y, wanted.weights) == (True, False, False)
            return sw.Gradients(samples.x.ctypes.data == x.data_ptr(), 0 * samples.x, None)

    assert Address()(x, y.detach()) == 1


def test_a_sum_too_large_for_half_precision_is_refused():
    x = torch.zeros(3, 2, dtype=torch.float16)
    with pytest.raises(sw.InputError, match=r"too large for float16.*as float32"):
        sw.kernel_sum(x, weights=torch.full((3,), 3e4))


@each(sw.energy_distance, SLICED, summed)
def test_under_autocast_results_are_float32(call):
    layer, (x, y) = torch.nn.Linear(3, 3), leaves(*arrays()[:2], dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        first, second = layer(x), layer(y)
        value = call(first, second, rng=0)
    assert (first.dtype, value.dtype) == (torch.bfloat16, torch.float32)
    assert value == call(first.float(), second.float(), rng=0)
    assert grad(value, layer.weight)[0].any()


@each(sw.energy_distance, summed)
def test_a_loss_scale_lifts_gradients_before_they_are_rounded_and_may_overflow(call):
    x, y = leaves(*arrays()[:2], dtype=torch.float16)
    if call is sw.energy_distance:
        call = partial(call, x_weights=[1e-9, 1, 1, 1, 1])
    value = call(x, y, rng=0)
    assert grad(value, x, value.new_tensor(1e4), retain_graph=True)[0][0].all()
    assert not grad(value, x, value.new_tensor(np.inf))[0].isfinite().any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: sw.energy_distance(x, x.to("meta")),
            "x is on device cpu but y is on device meta",
        ),
        (lambda x: sw.kernel_sum(x, weights=x.to("meta")), "but weights is on device meta"),
        (lambda x: SLICED(x / torch.tensor([1, 0, 1]), x), "x has infinity at row 0, column 1"),
        (lambda x: SLICED(x, x[:, :2]), "x has 3 dimensions but y has 2"),
        (lambda x: SLICED(x, None), "y is None"),
        (lambda x: SLICED(x[:0], x), "x is empty"),
        (lambda x: SLICED(x, x, x_weights=-x[:, 0].abs()), "x_weights is negative"),
        (lambda x: SLICED(x, x, rng=-1), "rng must be"),
        (lambda x: sw.kernel_sum(x, weights=x[1:]), "weights must have one row for each"),
        (lambda x: sw.kernel_sum(x, kernel=sw.Gaussian(x[0])), "scale must be one number"),
        (
            lambda x: sw.squared_mmd(x, x, kernel=sw.Gaussian(0 * x.sum())),
            "scale must be .* than 0",
        ),
        (lambda x: SLICED.estimate(x, x), r"x requires a gradient.*x\.detach"),
        (lambda x: sw.sliced_wasserstein(x, x, slices=x), "directions of slices are constants"),
        (lambda x: sw.energy_distance(x, x + 1, rng=-1), "rng must be"),
        (lambda x: SLICED.gradients(x, x), "x requires a gradient"),
        (lambda x: sw.kernel_sum_with_report(x), "x requires a gradient"),
        (
            lambda x: sw.SquaredMMD(sw.Gaussian(x.abs().sum())).estimate([0], [1]),
            "scale requires a",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sw.InputError, match=message):
        call(*leaves(arrays()[0]))


@each(SLICED, summed, product)
def test_manual_seed_repeats_a_run_whose_steps_differ(call):
    x, y = leaves(*arrays()[:2])

    def run():
        torch.manual_seed(1)
        return [call(x, y).item() for _ in range(3)]

    assert run() == run()
    assert len(set(run())) == 3


def test_an_estimate_follows_manual_seed_as_the_value_does():
    x, y = map(torch.tensor, arrays()[:2])
    torch.manual_seed(1)
    value = SLICED(x, y)
    torch.manual_seed(1)
    assert SLICED.estimate(x, y).value == value


@each(SLICED, summed)
def test_other_seeds_leave_the_global_state_alone(call):
    x, y, _, _ = arrays()
    tensors, state = leaves(x, y), torch.get_rng_state()
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    assert [call(*tensors, rng=ours).item() for _ in "ab"] == [call(x, y, rng=theirs) for _ in "ab"]
    assert call(*tensors, rng=torch.tensor(5)).item() == call(x, y, rng=5)
    first, second = (torch.Generator().manual_seed(2) for _ in "ab")
    assert call(*tensors, rng=first) == call(*tensors, rng=second) != call(*tensors, rng=second)
    assert torch.equal(torch.get_rng_state(), state)


@each(SLICED, summed, lambda x, y, rng: torch.vmap(partial(SLICED, y=y, rng=rng))(x[None])[0])
@pytest.mark.parametrize("rng", [None, np.random.default_rng(0), np.random.MT19937(0)], ids=type)
def test_the_backward_pass_has_the_slices_of_the_forward_pass(rng, call):
    x, y = leaves(*arrays()[:2])
    value = call(x, y, rng=rng)
    in_x, in_y = grad(value, (x, y))
    # Both values are homogeneous of degree 1.
    assert gap((in_x * x).sum() + (in_y * y).sum(), value) < 1e-10


def test_checkpointing_replays_the_slices():
    x, y = leaves(*arrays()[:2])
    torch.manual_seed(0)
    value = checkpoint(SLICED, x, y, use_reentrant=False)
    torch.manual_seed(0)
    assert_same_gradients(value, SLICED(x, y), (x, y), 0)


@each(sw.energy_distance, partial(SLICED, rng=0), partial(summed, rng=0))
def test_vmap_and_func(call):
    batch, y = leaves(np.random.default_rng(0).normal(size=(3, 5, 3)), arrays()[1])
    looped = torch.stack([call(x, y) for x in batch])
    (expected,) = grad(looped.sum(), batch, retain_graph=True)
    assert gap(torch.vmap(torch.func.grad(call), (0, None))(batch, y), expected) < 1e-12
    assert gap(torch.func.jacrev(call)(batch[0], y), expected[0]) < 1e-12
    mapped = torch.vmap(call, (1, None))(batch.transpose(0, 1), y)
    assert_same_gradients(mapped, looped, (batch, y), 1e-12)


@each(sw.energy_distance, SLICED, summed, product)
def test_second_derivatives_raise(call):
    x, y = leaves(*arrays()[:2])
    (slopes,) = grad(call(x, y), x, create_graph=True)
    for argument in (x, y):
        with pytest.raises(NotImplementedError, match="first derivatives only"):
            grad(slopes.square().sum() + argument.sum(), argument, retain_graph=True)


def test_a_second_derivative_that_needs_only_the_first_is_right():
    x, y = leaves(*arrays()[:2])
    _, found = torch.autograd.functional.jvp(partial(sw.energy_distance, y=y), x, x)
    assert gap(found, (grad(sw.energy_distance(x, y), x)[0] * x).sum()) < 1e-12


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@each(sw.energy_distance, summed)
def test_forward_mode_raises(call):
    x, y = map(torch.tensor, arrays()[:2])
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(partial(call, y=y), (x,), (x,))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        call(forward_ad.make_dual(x, x), y)


def test_inference_mode_and_a_second_backward_pass():
    x, y = leaves(*arrays()[:2])
    with torch.inference_mode():
        assert not sw.energy_distance(x, y).requires_grad
    assert gradcheck(sw.energy_distance, (x, y), check_batched_grad=True)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", **{"fullgraph": True} | options)


def test_a_whole_loss_compiles_into_one_graph():
    x, y, weights, _ = arrays()
    module, operator = nn.MMDLoss(sw.Laplace(2.0), learn_scale=True), sw.KernelOperator(x, y)
    given = sw.Sliced(slices=np.eye(3))

    def loss(x, weights, scale, step):
        sums = sw.kernel_sum(x, y, weights, kernel=sw.Gaussian(scale)) + operator.dot(weights)
        sliced = sw.sliced_wasserstein(x, y, slices=2, rng=step) + given(x, y)
        return sums.sum() + sliced + module(x, y) + sw.energy_distance(x, y, unbiased=True)

    fast, inputs = compiled(loss, dynamic=True), leaves(x, weights, 1.5)
    for step in (2, 3):
        both = fast(*inputs, step), loss(*inputs, step)
        assert_same_gradients(*both, [*inputs, module.log_scale], 1e-12)


def test_compiled_steps_draw_fresh_slices_and_follow_manual_seed():
    x, y = leaves(*arrays()[:2])

    def twice(x, y):
        return torch.stack([SLICED(x, y), SLICED(x, y)])

    def run(function):
        torch.manual_seed(1)
        return torch.cat([function(x, y), function(x, y)]).tolist()

    values = run(compiled(twice))
    assert values == run(twice)
    assert len(set(values)) == 4


@pytest.mark.filterwarnings("ignore:Dynamo detected a call to a `functools.lru_cache`")
def test_what_cannot_be_traced_breaks_the_graph_and_stays_right():
    x, y, weights = leaves(*arrays()[:3])
    operator = sw.KernelOperator(x.detach())

    def loss(x, weights, directions):
        return sw.sliced_wasserstein(x, y, slices=directions) + (operator @ weights).sum()

    fast = compiled(loss, fullgraph=False)
    for directions in (torch.eye(3), 2 * torch.eye(3)):
        both = fast(x, weights, directions), loss(x, weights, directions)
        assert_same_gradients(*both, (x, weights), 1e-12)


def test_tensors_load_neither_jax_nor_the_compiler():
    source = (
        "import sys, torch, slicewise as sw\n"
        "sw.sliced_wasserstein(torch.ones(2, requires_grad=True), [0]).backward()\n"
        "assert not {'jax', 'torch._dynamo'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", source], check=True)
