"""The metrics of a classifier, from its probabilities and the true classes."""

import numpy as np
from sklearn import metrics

from ..core.volume import Array

_CALIBRATION_BINS = 10


def auc(is_positive: Array, scores: Array) -> float:
    """The area under the ROC curve of scores of shape (n,). NaN unless both kinds are present."""
    both = is_positive.any() and not is_positive.all()
    return float(metrics.roc_auc_score(is_positive, scores)) if both else np.nan


def per_class_metrics(probabilities: Array, truth: Array, answers: Array) -> list[dict[str, float]]:
    """For each class, against all the others. NaN where there is nothing to divide by."""
    matrix = confusion(truth, answers, probabilities.shape[1])
    right, present, given = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    with np.errstate(invalid="ignore"):
        columns = {
            "examples": present,
            "sensitivity": right / present,
            "specificity": 1 - (given - right) / (len(truth) - present),
            "precision": right / given,
            "f1": 2 * right / (present + given),
            "auc": [auc(truth == number, column) for number, column in enumerate(probabilities.T)],
        }
    return [{name: float(v[n]) for name, v in columns.items()} for n in range(len(matrix))]


def confusion(truth: Array, answers: Array, classes: int) -> Array:
    """Rows are the truth, and columns the answers."""
    return np.bincount(truth * classes + answers, minlength=classes**2).reshape(classes, classes)


def overall_metrics(probabilities: Array, truth: Array, answers: Array) -> dict[str, float]:
    """Precision, recall, F1 and AUC are means over the classes that are present."""
    present = [
        metrics
        for metrics in per_class_metrics(probabilities, truth, answers)
        if metrics["examples"]
    ]
    names = {"auc": "auc", "precision": "precision", "recall": "sensitivity", "f1": "f1"}
    means = {name: np.mean([np.nan_to_num(c[key]) for c in present]) for name, key in names.items()}
    if len(present) < 2:
        means["auc"] = np.nan
    return {"accuracy": float(np.mean(answers == truth)), **{n: float(v) for n, v in means.items()}}


def epoch_metrics(probabilities: Array, truth: Array) -> dict[str, float]:
    """The metrics for training's curves, from probabilities of shape (n, classes)."""
    return overall_metrics(np.nan_to_num(probabilities), truth, probabilities.argmax(axis=1))


def reliability(confidence: Array, is_right: Array) -> Array:
    """For each bin that is used: its mean confidence, accuracy and share of the examples."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    groups = (bins == number for number in np.unique(bins))
    return np.array([(confidence[g].mean(), is_right[g].mean(), g.mean()) for g in groups])


def calibration_error(confidence: Array, is_right: Array) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    stated, found, weights = reliability(confidence, is_right).T
    return float(np.abs(stated - found) @ weights)
