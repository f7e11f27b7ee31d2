"""LightGBM through its C interface.

Importing its Python package also imports scikit-learn, which takes longer than the rest of
`penex predict`. Every call runs on one thread: LightGBM and torch may each bring an OpenMP
runtime, and on macOS a process that starts threads in both can crash.
"""

import logging
import weakref
from collections.abc import Mapping
from ctypes import CDLL, byref, c_char_p, c_int, c_int64, c_void_p, create_string_buffer
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from penex.errors import InputError

Matrix = NDArray[np.float32]

_FLOAT32, _ROW_MAJOR, _RAW_SCORE = 0, 1, 1
_QUIET = {"num_threads": 1, "verbosity": -1}


@cache
def library() -> CDLL:
    spec = find_spec("lightgbm")
    folders = (spec and spec.submodule_search_locations) or []
    files = [file for folder in folders for file in Path(folder).glob("*/lib_lightgbm.*")]
    files = [file for file in files if file.suffix in (".so", ".dylib", ".dll")]
    try:
        if files:
            return CDLL(str(files[0]))
        return import_module("lightgbm.basic")._LIB  # it knows where conda keeps the library
    except (ImportError, OSError) as error:
        raise InputError(
            f"Boosted trees need LightGBM, which did not load ({str(error).splitlines()[0]}). "
            "Install it with pip; it needs libgomp on Linux, and libomp on macOS."
        ) from error


def is_available() -> bool:
    """If it is not, a warning says how to get it."""
    try:
        library()
    except InputError as error:
        logging.getLogger("penex").warning("%s They are left out.", error)
        return False
    return True


class Booster:
    """Trees whose sum has `outputs` values for a row of `columns` numbers."""

    def __init__(self, handle: c_void_p, *datasets: "_Dataset") -> None:
        self._handle, self._datasets = handle, datasets
        weakref.finalize(self, library().LGBM_BoosterFree, handle)
        _call("BoosterGetNumClasses", handle, byref(outputs := c_int()))
        self.outputs = outputs.value

    @classmethod
    def start(cls, training: Matrix, validation: Matrix, settings: Mapping[str, Any]) -> Self:
        """With no trees yet."""
        words = _words({**settings, "objective": "custom", "metric": "none"})
        first = _Dataset(training, words)
        second = _Dataset(validation, words, like=first)
        _call("BoosterCreate", first.handle, words, byref(handle := c_void_p()))
        _call("BoosterAddValidData", handle, second.handle)
        return cls(handle, first, second)

    @classmethod
    def from_text(cls, text: bytes) -> Self:
        # Parsing takes no settings, so the limit on threads is the library's own.
        _call("GetMaxThreads", byref(before := c_int()))
        _call("SetMaxThreads", 1)
        try:
            _call("BoosterLoadModelFromString", text, byref(c_int()), byref(handle := c_void_p()))
        finally:
            _call("SetMaxThreads", before)
        return cls(handle)

    def to_text(self, rounds: int) -> bytes:
        def write(room: int) -> tuple[Any, int]:
            text, size = create_string_buffer(room), c_int64()
            arguments = 0, rounds, 0, c_int64(room), byref(size), text
            _call("BoosterSaveModelToString", self._handle, *arguments)
            return text, size.value

        text, size = write(1 << 22)
        return (text if size <= len(text) else write(size)[0]).value

    def grow(self, gradients: Matrix, hessians: Matrix) -> None:
        """Add a round of trees, given derivatives of shape (outputs, training rows)."""
        pointers = _pointer(gradients), _pointer(hessians)
        _call("BoosterUpdateOneIterCustom", self._handle, *pointers, byref(c_int()))

    def sums(self, validation: bool = False) -> Matrix:
        """The output so far for the training or validation rows, of shape (outputs, rows)."""
        sums = np.empty((self.outputs, self._datasets[validation].rows))
        _call("BoosterGetPredict", self._handle, int(validation), byref(c_int64()), _pointer(sums))
        return sums.astype(np.float32)

    def predict(self, features: Matrix) -> NDArray[np.float64]:
        sums = np.empty((len(features), self.outputs))
        _call(
            "BoosterPredictForMat", self._handle, *_matrix(features), _RAW_SCORE, 0, -1,
            _words({}), byref(c_int64()), _pointer(sums),
        )  # fmt: skip
        return sums


class _Dataset:
    def __init__(self, features: Matrix, words: bytes, like: "_Dataset | None" = None) -> None:
        self.handle, self.rows = c_void_p(), len(features)
        reference = like and like.handle
        _call("DatasetCreateFromMat", *_matrix(features), words, reference, byref(self.handle))
        weakref.finalize(self, library().LGBM_DatasetFree, self.handle)


def _call(name: str, *arguments: Any) -> None:
    if getattr(library(), f"LGBM_{name}")(*arguments):
        library().LGBM_GetLastError.restype = c_char_p
        raise RuntimeError(library().LGBM_GetLastError().decode(errors="replace"))


def _matrix(features: Matrix) -> tuple[Any, ...]:
    return (
        _pointer(np.ascontiguousarray(features, np.float32)),
        _FLOAT32,
        *features.shape,
        _ROW_MAJOR,
    )


def _pointer(array: NDArray[Any]) -> Any:
    """It keeps the array alive."""
    return np.ascontiguousarray(array).ctypes.data_as(c_void_p)


def _words(settings: Mapping[str, Any]) -> bytes:
    return " ".join(f"{name}={value}" for name, value in {**settings, **_QUIET}.items()).encode()
