"""A 3x3 convolution and a 2x2 max-pool in a quarter of the multiplications, for CPUs.

Winograd's method turns each 6x6 patch into 36 points at which convolving is multiplying, and turns
the products back into 4x4 outputs. All three steps are matrix products, which autograd can follow.
"""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

TILE = 4
_PATCH = TILE + 2
_POINTS = [0, 1, -1, 2, -0.5]  # and infinity; these lose the least precision


def convolve_and_pool(images: Tensor, weight: Tensor) -> Tensor:
    """`max_pool2d(conv2d(images, weight, padding=1), 2)`, on axes (height, width, rows, channels).

    The images are square, and their side is a multiple of `TILE`.
    """
    side, _, rows, channels = images.shape
    tiles = side // TILE
    down, across, to_points, to_outputs = _transforms(side, images.dtype)
    points = (down @ images.reshape(side, -1)).view(len(down), side, -1)
    points = torch.bmm(across, points).view(tiles, _PATCH**2, -1, channels)
    filters = to_points @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    filters = filters.view(_PATCH**2, channels, -1)

    def pooled(strip: Tensor) -> Tensor:
        outputs = to_outputs @ torch.bmm(strip, filters).flatten(1)
        outputs = F.max_pool2d(outputs.view(1, TILE, TILE, -1).permute(0, 3, 1, 2), 2)
        return outputs.permute(0, 2, 3, 1).view(2, 2, tiles, -1).transpose(1, 2)

    # One strip of tiles at a time stays in the cache.
    return torch.stack([*map(pooled, points.unbind())]).view(side // 2, side // 2, rows, -1)


@cache
@torch.inference_mode(False)
def _transforms(side: int, dtype: torch.dtype) -> list[Tensor]:
    def evaluation(terms: int) -> Tensor:
        """Maps a polynomial's coefficients to its values at the points."""
        return torch.tensor(np.vstack([np.vander(_POINTS, terms, True), np.eye(terms)[-1]]))

    patches = F.pad(torch.eye(side, dtype=torch.float64), (0, 0, 1, 1)).unfold(0, _PATCH, TILE)
    axis = evaluation(_PATCH).inverse().T @ patches.mT  # (tile, point, pixel)
    down, across = axis.flatten(0, 1).to(dtype), axis.transpose(0, 1).flatten(0, 1).to(dtype)
    to_points, to_outputs = (torch.kron(evaluation(n), evaluation(n)).to(dtype) for n in (3, TILE))
    return [down, across.repeat(len(down), 1, 1), to_points, to_outputs.T.contiguous()]
