"""What pretrained encoders of text and of images have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from penex.data.files import reason
from penex.loss.kernels.products import product
from penex.storage import write_json
from penex.training.examples import Rows

CONTRACT_FILE = "penex.json"
# The network's "revision", and how it is used, where Transformers' own files do not say.
# A network that was saved in format 1 has none.
Contract = dict[str, Any]


class Backbone(nn.Module):
    kind: str
    width: int
    rows_at_once: int

    def __init__(self, model: Any, processor: Any, contract: Contract) -> None:
        super().__init__()
        # Only an encoder runs, but Transformers reads back only the whole model. The tuple keeps
        # a decoder, or CLIP's text tower, out of this module's parameters.
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        self.model = getattr(encoder, "vision_model", encoder)
        self.parts, self.contract = (model, processor), contract

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[Any]:
        """What `forward` takes, for some rows of `Dataset.inputs`."""
        raise NotImplementedError

    def batches(self, prepared: NDArray[Any]) -> list[Rows]:
        raise NotImplementedError

    @torch.no_grad()
    def embed(self, prepared: NDArray[Any], device: str) -> NDArray[np.float32]:
        features = np.empty((len(prepared), self.width), np.float32)
        self.to(device).eval()
        with _FastestProducts():
            for batch in self.batches(prepared):
                features[batch] = self(torch.from_numpy(prepared[batch]).to(device)).cpu().numpy()
        return features

    def save(self, folder: Path) -> None:
        try:
            with quietly():
                for part in self.parts:
                    part.save_pretrained(folder)
        except Exception as error:  # the writers in Rust report a full disk their own way
            raise OSError(getattr(error, "errno", None), reason(error)) from error
        if self.contract:
            write_json(folder / CONTRACT_FILE, self.contract)


class _FastestProducts(TorchFunctionMode):
    """Runs linear layers through `product`, which is up to twice as fast on AMD's processors."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and args[0].is_cpu:
            return _linear(*args)
        return func(*args, **(kwargs or {}))


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    outputs = rows.new_empty(len(rows), len(weight))
    product(outputs if bias is None else outputs.copy_(bias), rows, weight.T, beta=bias is not None)
    return outputs.view(*inputs.shape[:-1], -1)


@contextmanager
def quietly() -> Iterator[None]:
    """Without Transformers' remarks, such as on the weights of the head that we discard."""
    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
