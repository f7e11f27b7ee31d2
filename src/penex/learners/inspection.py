"""What scikit-learn's inspection tools and scorers ask of a fitted classifier."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Inspectable(ABC):
    """It does not subclass scikit-learn's estimator, whose import takes a second."""

    @property
    @abstractmethod
    def classes_(self) -> NDArray[Any]:
        """The labels in sorted order, which is that of `predict_proba`'s columns."""

    @abstractmethod
    def predict_proba(self, data: Any) -> NDArray[np.float64]: ...

    @abstractmethod
    def predict_labels(self, data: Any) -> NDArray[Any]: ...

    def score(self, data: Any, labels: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy."""
        from sklearn.metrics import accuracy_score

        return accuracy_score(labels, self.predict_labels(data), sample_weight=sample_weight)

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        """scikit-learn's tools refuse an object without this method, but do not call it."""
        raise TypeError(
            "This model is already fitted. To train inside scikit-learn, as in cross-validation, "
            "use penex.sklearn.PENEXClassifier."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(categorical=True, string=True, allow_nan=True)
        kind = {"classifier_tags": ClassifierTags(), "input_tags": inputs}
        return Tags("classifier", TargetTags(required=True), **kind)


class Classifier(Inspectable):
    """A model whose `predict` gives the labels alone, as scorers such as "f1" need."""

    def __init__(self, model: Inspectable) -> None:
        self.model = model

    @property
    def classes_(self) -> NDArray[Any]:
        return self.model.classes_

    def predict_proba(self, data: Any) -> NDArray[np.float64]:
        return self.model.predict_proba(data)

    def predict_labels(self, data: Any) -> NDArray[Any]:
        return self.model.predict_labels(data)

    predict = predict_labels
