"""One graph under `torch.compile`, and no value read back from a device."""

import numpy as np
import pytest
import torch
from loss import oracle
from loss.harness import NORMALIZERS, assert_close, differentiate, problem, tensors, uneven

from penex import PENEXLoss, is_shared, penex_loss
from penex.paper import RunningPENEX

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is")
LARGE = (70, 64, 30)
# Both of these would cost more than the compilation that they prepare for.
QUICK_INDUCTOR = {"cpp.vec_isa_ok": True, "cpp_cache_precompile_headers": False}
IS_OLD = torch.__version__ < "2.8"
if IS_OLD:
    QUICK_INDUCTOR = {}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def assert_compiled_conforms(compiled, logits, target, **options):
    actual = differentiate(lambda z: compiled(z, *tensors(target)), logits)
    for ours, truth in zip(actual, oracle.evaluate(logits, target, **options), strict=True):
        assert_close(ours, truth)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ({"ignored": 0.3}, {"alpha": -0.5, "reduction": "none"}),
        ({"ignored": 0.3}, {"alpha": 0.0, "normalizer": "row", "label_smoothing": 0.1}),
        ({"soft": True}, {"normalizer": 1.5, "reduction": "sum"}),
    ],
    ids=str,
)
def test_one_graph(kind, options):
    criterion = PENEXLoss(*tensors(uneven(5)), **options)
    compiled = torch.compile(criterion, fullgraph=True, backend="aot_eager")
    assert_compiled_conforms(compiled, *problem(**kind), weight=uneven(5), **options)


@pytest.mark.skipif(IS_OLD, reason="needs set_stance")
def test_one_graph_serves_every_batch_size_and_both_sides_of_the_switch():
    compiled = torch.compile(PENEXLoss(), fullgraph=True, backend="aot_eager", dynamic=True)
    assert_compiled_conforms(compiled, *problem(ignored=0.3))
    with torch.compiler.set_stance("fail_on_recompile"):
        logits, target = problem((31, 5))
        assert_compiled_conforms(compiled, logits + np.arange(31)[:, None], target)
        assert_compiled_conforms(compiled, *problem((7, 5), ignored=1))


def test_inductor():
    compiled = torch.compile(penex_loss, fullgraph=True, options=QUICK_INDUCTOR)
    logits, target = problem()
    logits[3], target[3] = np.nan, -100
    assert_compiled_conforms(compiled, logits, target)
    if IS_OLD:
        pytest.skip("the values are right, but this Inductor lets a target out of range pass")
    for target[0] in (-1, 5):
        with pytest.raises(RuntimeError, match="out of bounds"):
            compiled(torch.tensor(logits, requires_grad=True), *tensors(target))


@pytest.mark.parametrize("normalizer", NORMALIZERS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("kind", ["indices", "smoothed", "soft"])
def test_no_value_is_read_from_a_device(kind, reduction, normalizer):
    """The meta device has no values, so reading one raises."""
    with torch.device("meta"):
        logits = torch.zeros(6, 5, dtype=torch.bfloat16, requires_grad=True)
        target = torch.zeros(6, 5) if kind == "soft" else torch.zeros(6, dtype=torch.int64)
        weight, sample_weight = torch.ones(5), torch.ones(6)
    options = {"normalizer": normalizer, "reduction": reduction}
    if kind == "smoothed":
        options |= {"label_smoothing": 0.1, "weight": weight, "sample_weight": sample_weight}
    value = penex_loss(logits, target, **options)
    assert value.grad_fn.name() == "EagerLossBackward"
    assert value.shape == ((6,) if reduction == "none" else ())
    for create_graph in (False, True):
        (gradient,) = torch.autograd.grad(value.sum(), logits, None, True, create_graph)
        assert (gradient.shape, gradient.dtype) == (logits.shape, logits.dtype)


def test_companions_read_no_value_either():
    with torch.device("meta"):
        logits, target = torch.zeros(6, 5, requires_grad=True), torch.zeros(6, dtype=torch.int64)
        running = RunningPENEX()
    assert is_shared(logits, target).is_meta
    assert running(logits, target).is_meta


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ({"ignored": 0.3}, {"alpha": -0.5, "reduction": "none", "label_smoothing": 0.1}),
        ({"soft": True}, {"normalizer": 0.0}),
    ],
    ids=str,
)
def test_many_logits_on_a_cpu_take_the_eager_passes(kind, options, backend):
    settings = {"options": QUICK_INDUCTOR} if backend == "inductor" else {}
    compiled = torch.compile(PENEXLoss(**options), fullgraph=True, backend=backend, **settings)
    logits, target = problem(LARGE, **kind)
    logits = np.asfortranarray(logits)
    upstream = uneven((70, 30)) if "reduction" in options else 1.7
    actual = differentiate(lambda z: compiled(z, *tensors(target)), logits, upstream)
    for ours, truth in zip(
        actual, oracle.evaluate(logits, target, upstream, **options), strict=True
    ):
        assert_close(ours, truth)


@pytest.mark.skipif(IS_OLD, reason="the operator is not used")
def test_the_operator_is_hidden_only_where_its_gradient_will_do():
    def operators(loss, *arguments):
        seen = []

        def backend(graph, _):
            seen.extend(str(node.target) for node in graph.graph.nodes)
            return graph

        return torch.compile(loss, fullgraph=True, backend=backend)(*arguments), seen

    logits, target = tensors(*problem(LARGE))
    value, seen = operators(penex_loss, logits.requires_grad_(), target)
    assert "penex.loss.default" in seen
    curvatures = [
        torch.autograd.grad(torch.autograd.grad(each, logits, create_graph=True)[0].norm(), logits)
        for each in (value, penex_loss(logits, target))
    ]
    torch.testing.assert_close(*curvatures)

    gradient, seen = operators(torch.func.grad(penex_loss), logits.detach(), target)
    assert "penex.loss.default" not in seen
    assert_close(gradient, oracle.evaluate(logits.detach().numpy(), target.numpy())[1])
    learned = torch.ones(64, dtype=torch.float64, requires_grad=True)
    assert "penex.loss.default" not in operators(penex_loss, logits, target, learned)[1]
