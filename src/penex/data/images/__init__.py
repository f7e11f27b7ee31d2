"""Images from arrays or files, handed out as squares of RGB bytes."""

from penex.data.images.arrays import ImageArray, from_array
from penex.data.images.files import ImageFiles
from penex.data.images.pixels import Images

__all__ = ["ImageArray", "ImageFiles", "Images", "from_array"]
