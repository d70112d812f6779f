"""The statistics that the tests of a model report. Each is None where the data leaves it undefined."""

import numpy as np
from scipy.stats import rankdata


def correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """Pearson's correlation, which needs two points and some spread on each side."""
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(x, y)[0, 1])


def rank_correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """Spearman's correlation."""
    return correlation(rankdata(x), rankdata(y))


def auc(positives: np.ndarray, negatives: np.ndarray) -> float | None:
    """The chance that a random positive scores above a random negative, where a tie counts half."""
    if len(positives) == 0:
        return None
    positive_ranks = rankdata(np.append(positives, negatives))[: len(positives)]
    mean_rank_among_positives = (len(positives) + 1) / 2
    mean_negatives_below = positive_ranks.mean() - mean_rank_among_positives
    return float(mean_negatives_below / len(negatives))
