"""The fused head in a program: shapes, types, transforms, the module, evaluation and errors."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from loss.harness import NORMALIZERS, assert_close
from loss.heads import HAS_MODULE, assert_matches, expected, fused, layer, leaves, needs_module
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.utils import parametrize
from torch.utils.checkpoint import checkpoint

from penex import LinearPENEXLoss, linear_evaluate, linear_penex_loss, penex_loss
from penex.loss.kernels import tiled


@pytest.mark.parametrize("normalizer", NORMALIZERS)
@pytest.mark.parametrize("shape", [(252, 507, 123), (1301, 1109, 3)], ids=str)
def test_awkward_shapes_in_float32(shape, normalizer):
    assert_matches(layer(*shape), torch.float32, tolerance=1e-5, normalizer=normalizer)


@pytest.mark.parametrize("shape", [(), (3, 5), (2, 3, 4)], ids=str)
def test_leading_axes_and_strides(shape):
    torch.manual_seed(0)
    input = torch.randn(*shape, 12, dtype=torch.float64)[..., ::2].requires_grad_()
    weight = torch.randn(6, 300, dtype=torch.float64).T.requires_grad_()
    target = torch.randint(154, 158, shape).to(torch.uint8)  # 156 is not -100
    for reduction in ("mean", "none"):
        ours = linear_penex_loss(input, weight, target, ignore_index=155, reduction=reduction)
        logits = F.linear(input, weight)
        truth = penex_loss(logits, target, ignore_index=155, reduction=reduction, dim=-1)
        torch.testing.assert_close(ours, truth)
        gradients = [torch.autograd.grad(value.sum(), (input, weight)) for value in (ours, truth)]
        torch.testing.assert_close(*gradients)


def test_positions_beyond_two_to_the_31():
    input, weight, bias, target = layer(70_000, 40_000, 2, ignored=0)
    target[:-3] = -100
    parts = leaves([input, weight, bias])
    fused(*parts, target).backward()
    _, of_input, of_weight, _ = expected(input[-3:], weight, bias, target[-3:])
    assert_close(parts[0].grad[-3:], of_input)
    assert_close(parts[1].grad, of_weight)


def unfused(input, weight, bias, target, **options):
    return penex_loss(F.linear(input, weight, bias), torch.as_tensor(target), **options)


@pytest.mark.parametrize("normalizer", ["auto", "row"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_is_no_worse_than_unfused(dtype, autocast, normalizer, monkeypatch):
    monkeypatch.setattr(tiled, "_CPU_ELEMENTS", 1024)  # sums over many tiles
    *arrays, target = layer(252, 307, 23)
    arrays = [torch.tensor(array).to(dtype).double().numpy() for array in arrays]
    truth = expected(*arrays, target, normalizer=normalizer)

    def errors(loss):
        parts = leaves(arrays[:1], dtype, [True])
        parts += leaves(arrays[1:], torch.float32 if autocast else dtype, [True, True])
        with torch.autocast("cpu", dtype, enabled=autocast):
            value = loss(*parts, target, normalizer=normalizer)
        gradients = torch.autograd.grad(value, parts)
        assert value.dtype == torch.float32
        assert [each.dtype for each in gradients] == [part.dtype for part in parts]
        pairs = zip([value.detach(), *gradients], truth, strict=True)
        return np.array([np.linalg.norm(ours.double().numpy() - true) for ours, true in pairs])

    assert (errors(fused) <= errors(unfused)).all()


@pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is")
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_compiled():
    torch.compiler.reset()
    compiled = torch.compile(fused, backend="aot_eager")
    assert_matches(layer(), loss=lambda *parts: compiled(*parts[:3], torch.tensor(parts[3])))


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    assert_matches(layer(), loss=lambda *parts: checkpoint(fused, *parts, use_reentrant=reentrant))


def test_higher_derivatives_and_transforms():
    *arrays, target = layer(6, 5, 3)
    parts = leaves(arrays)
    assert torch.autograd.gradgradcheck(lambda *parts: fused(*parts, target), parts, fast_mode=True)
    gradients = torch.func.grad(fused, (0, 1, 2))(*parts, target)
    for ours, truth in zip(gradients, expected(*arrays, target)[1:], strict=True):
        assert_close(ours.detach(), truth)


def test_no_grad_gives_the_same_value():
    *arrays, target = layer()
    with torch.no_grad():
        assert_close(fused(*leaves(arrays), target), expected(*arrays, target)[0])


@pytest.mark.parametrize("softcap", [None, 2.0])
def test_evaluation(softcap, monkeypatch):
    monkeypatch.setattr(tiled, "_CPU_ELEMENTS", 200)
    *arrays, target = layer(60, 40, offset=0 if softcap else -100)
    (input, weight, bias), target = leaves(arrays), torch.tensor(target)
    logits = F.linear(input, weight, bias).detach()
    logits = softcap * (logits / softcap).tanh() if softcap else logits
    target[::3] = logits.argmax(1)[::3]
    live = target != -100
    result = linear_evaluate(
        input.view(6, 10, -1), weight, target.view(6, 10), linear_bias=bias, softcap=softcap
    )
    assert_close(result.log_loss, F.cross_entropy(logits, target))
    assert_close(result.accuracy, (logits.argmax(1) == target)[live].double().mean())
    assert result.predictions.equal(logits.argmax(1).where(live, -100).view(6, 10))
    assert linear_evaluate(input, weight, torch.full((60,), -100)).log_loss.isnan()


def module_and_batch(**options):
    torch.manual_seed(0)
    if not HAS_MODULE:
        pytest.skip("needs torch 2.13")
    head = LinearPENEXLoss(6, 50, bias=True, **options)
    return head, torch.randn(20, 6), torch.arange(20)


@pytest.mark.skipif(HAS_MODULE, reason="for make floors")
def test_the_module_names_the_torch_that_it_needs():
    with pytest.raises(ImportError, match=r"needs torch 2\.13"):
        LinearPENEXLoss(6, 50)


def test_module_passes_its_options_and_loads_torchs_state():
    options = {"alpha": -0.3, "normalizer": "row", "ignore_index": 3, "reduction": "none"}
    options |= {"weight": torch.linspace(1, 2, 50), "label_smoothing": 0.1}
    head, input, target = module_and_batch(**options)
    theirs = nn.LinearCrossEntropyLoss(6, 50, bias=True, weight=options["weight"])
    head.load_state_dict(theirs.state_dict())
    logits = theirs.linear(input)
    torch.testing.assert_close(head(input, target), penex_loss(logits, target, **options))
    log_loss = F.cross_entropy(logits, target, ignore_index=3)
    torch.testing.assert_close(head.evaluate(input, target).log_loss, log_loss)


def test_only_training_samples():
    head, input, target = module_and_batch(num_samples=4)
    exact = pytest.approx(penex_loss(head.linear(input), target).item(), rel=1e-5)
    assert head(input, target).item() != exact
    with torch.no_grad():
        assert head(input, target).item() == exact
    assert head.eval()(input, target).item() == exact


class LowRank(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Parameter(torch.randn(50, 2)), nn.Parameter(torch.randn(2, 6))

    def forward(self, weight):
        return weight + self.up @ self.down


def test_lora_as_a_parametrization_trains():
    head, input, target = module_and_batch()
    parametrize.register_parametrization(head.linear, "weight", adapter := LowRank())
    losses = head(input, target), penex_loss(head.linear(input), target)
    torch.testing.assert_close(*(torch.autograd.grad(loss, adapter.up) for loss in losses))


def test_an_adapter_or_a_hook_is_refused_rather_than_bypassed():
    head, input, target = module_and_batch()
    with head.linear.register_forward_hook(lambda *_: 0), pytest.raises(TypeError, match="bypass"):
        head(input, target)
    head.linear = nn.Sequential(head.linear)
    with pytest.raises(TypeError, match="bypass"):
        head.evaluate(input, target)


@needs_module
def test_a_sharded_head_works_in_its_forward_and_is_refused_outside():
    from torch.distributed.fsdp import fully_shard  # not in torch 2.5

    head, input, target = module_and_batch()
    (truth,) = torch.autograd.grad(head(input, target), head.linear.weight)
    dist.init_process_group("fake", store=dist.HashStore(), rank=0, world_size=1)
    try:
        fully_shard(head, mesh=init_device_mesh("cpu", (1,)))
        head(input, target).backward()
        torch.testing.assert_close(head.linear.weight.grad.to_local(), truth)
        with pytest.raises(TypeError, match="DTensor"):
            linear_penex_loss(input, head.linear.weight, target)
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"target": torch.tensor([0, 5])}, IndexError, "target 5 is out of bounds"),
        ({"target": torch.tensor([-1, 0])}, IndexError, "target -1 is out of bounds"),
        ({"target": torch.ones(2, 5) / 5}, ValueError, "For probabilities"),
        ({"target": torch.tensor([0])}, ValueError, r"indices of shape \(2,\)"),
        ({"linear_weight": torch.ones(3, 5)}, ValueError, r"\(classes, width\)"),
        ({"linear_weight": torch.ones(5, 3).double()}, TypeError, "one floating-point type"),
        ({"linear_bias": torch.ones(3)}, ValueError, r"linear_bias needs shape \(5,\)"),
        ({"weight": -torch.ones(5)}, ValueError, "weight must be finite and at least 0"),
        ({"alpha": -1}, ValueError, "alpha"),
        ({"softcap": 0}, ValueError, "softcap"),
        ({"sparse": True}, ValueError, "need num_samples"),
        ({"num_samples": 2, "softcap": 1}, ValueError, "leave out num_samples"),
    ],
)
def test_errors_name_the_cause(changes, error, message):
    good = {"input": torch.ones(2, 3), "linear_weight": torch.ones(5, 3), "target": torch.arange(2)}
    with pytest.raises(error, match=message):
        linear_penex_loss(**good | changes)
