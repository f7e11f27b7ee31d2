"""oneDNN's product against NumPy's, in every layout, whichever processor this is."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.loss.kernels import products

HALVES = [torch.float16, torch.bfloat16]
LAYOUTS = st.sampled_from(
    [lambda x: x, lambda x: x.T.contiguous().T, lambda x: x.repeat(1, 2)[:, : x.shape[1]]]
)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch lacks oneDNN")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.tuples(*[st.integers(1, 20)] * 3), st.tuples(*[LAYOUTS] * 3), st.sampled_from([0, 1]))
def test_a_product(sizes, layouts, beta):
    torch.manual_seed(0)
    rows, inner, columns = sizes
    shapes = (rows, columns), (rows, inner), (inner, columns)
    out, left, right = (lay(torch.randn(shape)) for lay, shape in zip(layouts, shapes, strict=True))
    expected = beta * out.numpy() + 0.5 * left.double().numpy() @ right.double().numpy()
    if not beta:
        out.fill_(torch.nan)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "_PREFER_ONEDNN", True)
        patch.setattr(products, "_LEAST_MULTIPLICATIONS", 0)
        products.product(out, left, right, beta, 0.5)
    np.testing.assert_allclose(out, expected, atol=1e-5)


@pytest.mark.skipif(torch.__version__ < "2.8", reason="addmm has no out_dtype")
@pytest.mark.parametrize(
    ("capability", "hip", "widened"),
    [((7, 5), None, [torch.float16]), ((8, 0), None, HALVES), ((9, 4), "7.0", [])],
    ids=["T4", "A100", "ROCm"],
)
def test_which_gpus_multiply_half_precision_into_float32(capability, hip, widened, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.version, "hip", hip)
    assert [each for each in HALVES if products.can_widen(each, torch.device("cuda"))] == widened
