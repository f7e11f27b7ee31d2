"""Each of torch's paths against the suite that JAX also runs."""

import pytest
from loss.conformance import Conformance


class TestTorch(Conformance):
    @pytest.fixture
    def loss(self, path):
        return path
