"""The loss for Keras 3, on its torch and JAX backends."""

from typing import Any

from penex.errors import InputError, needs_extra
from penex.loss.rule import Normalizer, check_options

_WRONG_BACKEND = (
    "penex.keras needs Keras's torch or JAX backend: set the environment variable KERAS_BACKEND "
    "to torch or jax before Keras is imported"
)
_NOT_LOGITS = (
    "PENEX needs logits, but the model ends in a softmax or its log: remove that activation, and "
    "take keras.ops.softmax of the predictions"
)

with needs_extra("keras", "penex.keras"):
    try:
        import keras
        from keras import ops
    except ModuleNotFoundError as error:
        if str(error.name).startswith("tensorflow"):  # Keras's default
            raise ImportError(_WRONG_BACKEND) from None
        raise

type Array = Any
_SAMPLE_ROWS = 64
_EPSILON = {"bfloat16": 2**-7, "float16": 2**-10}


@keras.saving.register_keras_serializable("penex")
class PENEXLoss(keras.losses.Loss):  # type: ignore[misc]
    """In place of `SparseCategoricalCrossentropy` or `CategoricalCrossentropy`, on logits.

    `alpha`, `strength` and `normalizer` are those of `penex.penex_loss`, and the rest are Keras's.
    Labels are class indices or probabilities, told apart by their shape. Sample weights, class
    weights and masks count in the normaliser too. A model that ends in a softmax is refused.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
        >>> model.compile("adam", PENEXLoss(), metrics=["accuracy"])
    """

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        strength: float = 1.0,
        normalizer: Normalizer = "auto",
        from_logits: bool = True,
        ignore_class: int | None = None,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "penex_loss",
        dtype: Any = None,
    ) -> None:
        self.options: dict[str, Any] = {
            "alpha": alpha,
            "strength": strength,
            "normalizer": normalizer,
        }
        check_options(**self.options, label_smoothing=label_smoothing)
        if keras.config.backend() not in _ROW_LOSSES:
            raise InputError(_WRONG_BACKEND)
        if not from_logits:
            raise InputError(_NOT_LOGITS)
        super().__init__(name=name, reduction=reduction, dtype=dtype)
        self.ignore_class, self.label_smoothing, self.axis = ignore_class, label_smoothing, axis

    def __call__(self, y_true: Array, y_pred: Array, sample_weight: Array | None = None) -> Array:
        # Keras would weigh the rows after `call`, too late to keep padding out of the normaliser.
        logits = ops.moveaxis(ops.convert_to_tensor(y_pred), self.axis, -1)
        labels = self._labels(ops.convert_to_tensor(y_true), tuple(logits.shape))
        row_weights = _RowWeights(tuple(logits.shape[:-1]), self.dtype)
        mask, weights = row_weights(labels, y_pred), row_weights(labels, y_pred, sample_weight)
        if self.ignore_class is not None:
            counted = labels != self.ignore_class
            mask, weights, labels = mask * counted, weights * counted, labels * counted

        row_losses = _ROW_LOSSES[keras.config.backend()]
        is_softmax = _is_softmax(ops.stop_gradient(logits), weights != 0)
        losses = ops.cast(row_losses(self, logits, labels, weights, is_softmax), self.dtype)
        if self.reduction in (None, "none"):
            return losses
        if self.reduction == "sum":
            return ops.sum(losses)
        divisor = weights if self.reduction == "mean_with_sample_weight" else mask
        return ops.divide_no_nan(ops.sum(losses), ops.sum(divisor))

    def call(self, y_true: Array, y_pred: Array) -> Array:
        """One value for each row."""
        return type(self).from_config(self.get_config() | {"reduction": None})(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        names = "ignore_class", "label_smoothing", "axis"
        return super().get_config() | self.options | {name: getattr(self, name) for name in names}

    def _labels(self, labels: Array, shape: tuple[int, ...]) -> Array:
        """Integers shaped like the rows, or probabilities with their classes last."""
        if shape[-1] == 1:
            raise InputError(
                "PENEXLoss needs one logit for each class: for two classes, end in Dense(2)"
            )
        given = tuple(labels.shape)
        if len(given) == len(shape):
            labels = ops.moveaxis(labels, self.axis, -1)
        if tuple(labels.shape) in (shape[:-1], (*shape[:-1], 1)):
            return ops.cast(ops.reshape(labels, shape[:-1]), "int32")
        if tuple(labels.shape) != shape:
            raise InputError(
                f"{shape[-1]} classes need a class index or {shape[-1]} probabilities for each "
                f"row of {shape[:-1]}, not labels of shape {given}"
            )
        if self.ignore_class is not None:
            raise InputError("`ignore_class` needs class indices: give such rows a weight of 0")
        return ops.cast(labels, self.dtype)


class _RowWeights(keras.losses.Loss):  # type: ignore[misc]
    """A loss of 1 in each row, which Keras multiplies by the mask and by the sample weights."""

    def __init__(self, rows: tuple[int, ...], dtype: str) -> None:
        super().__init__(name="row_weights", reduction=None, dtype=dtype)
        self.rows = rows

    def call(self, y_true: Array, y_pred: Array) -> Array:
        return ops.ones(self.rows, self.dtype)


def _is_softmax(outputs: Array, live: Array) -> Array:
    """Whether a sample of the live rows all hold probabilities, or all their logarithms.

    Only the values can tell, as JAX's tracers do not show which layer they came from.
    """
    rounding = 2 * _EPSILON.get(keras.backend.standardize_dtype(outputs.dtype), 5e-6)
    live = ops.reshape(live, (-1,))
    step = 1 + live.shape[0] // _SAMPLE_ROWS
    outputs = ops.cast(ops.reshape(outputs, (-1, outputs.shape[-1]))[::step], "float32")
    live = live[::step]
    count = ops.sum(ops.cast(live, "float32"))
    # Stricter for a few rows, whose logits could sum to nearly 1 by chance.
    tolerance = ops.minimum(rounding, 1e-6 ** (1 / ops.maximum(count, 1)))

    def are_probabilities(rows: Array) -> Array:
        fits = (ops.min(rows, -1) >= 0) & (ops.abs(ops.sum(rows, -1) - 1) <= tolerance)
        return ops.all(fits | ~live) & (count > 0)

    # A new head that holds only the log of the class priors is normalised too, in every row alike.
    varies = ops.max(ops.abs(outputs - ops.take(outputs, ops.argmax(live * 1), 0)) * live[:, None])
    return are_probabilities(outputs) | (are_probabilities(ops.exp(outputs)) & (varies > 0.5))


def _refuse_if(is_softmax: Array) -> None:
    if is_softmax:
        raise InputError(_NOT_LOGITS)


def _torch_losses(
    loss: PENEXLoss, logits: Array, labels: Array, weights: Array, is_softmax: Array
) -> Array:
    from penex.loss.dense.functional import penex_loss

    _refuse_if(is_softmax)
    if not labels.is_floating_point():
        labels = labels * (weights != 0)  # padding may hold any label
    return penex_loss(
        logits,
        labels,
        dim=-1,
        reduction="none",
        label_smoothing=loss.label_smoothing,
        sample_weight=weights,
        **loss.options,
    )


def _jax_losses(
    loss: PENEXLoss, logits: Array, labels: Array, weights: Array, is_softmax: Array
) -> Array:
    import jax
    import jax.numpy as jnp

    from penex.jax import penex_loss

    if isinstance(is_softmax, jax.core.Tracer):  # leaves the device only to raise
        jax.lax.cond(is_softmax, lambda: jax.debug.callback(_refuse_if, is_softmax), lambda: None)
    else:
        _refuse_if(is_softmax)
    classes = logits.shape[-1]
    if labels.ndim < logits.ndim:
        valid = (labels >= 0) & (labels < classes)
        labels = jnp.where(valid[..., None], jax.nn.one_hot(labels, classes), jnp.nan)
    labels = labels * (1 - loss.label_smoothing) + loss.label_smoothing / classes
    return penex_loss(logits, labels * weights[..., None], where=weights != 0, **loss.options)


_ROW_LOSSES = {"torch": _torch_losses, "jax": _jax_losses}
