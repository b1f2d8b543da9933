"""The interval of a paired difference between two pass rates."""

import numpy as np
from numpy.typing import NDArray

from evalkit.statistics import Z95


def paired_interval(gains: NDArray[np.float64], sizes: NDArray[np.float64]) -> tuple[float, float]:
    """A 95% interval for the mean change per case, given each cluster's summed change and its size.

    This is Bonett and Price's interval, which adds one fixed and one broken case so that a few changes
    never look certain, carried over to clusters. With Student's quantile, six changes in one direction
    are the fewest that exclude zero, as in the exact sign test.
    """
    estimate = gains.sum() / sizes.sum()
    typical = (sizes**2).sum() / sizes.sum()
    freedom = sizes.sum() / typical - 1
    gains, sizes = np.append(gains, [typical, -typical]), np.append(sizes, [typical, typical])
    centre = gains.sum() / sizes.sum()
    margin = _student_95(max(freedom, 1)) * np.sqrt(((gains - centre * sizes) ** 2).sum()) / sizes.sum()
    return float(np.clip(centre - margin, -1, estimate)), float(np.clip(centre + margin, estimate, 1))


def _student_95(freedom: float) -> float:
    # Fisher's expansion, which spares the import of SciPy. It is within 2% from four degrees of freedom.
    first, second = (Z95**3 + Z95) / 4, (5 * Z95**5 + 16 * Z95**3 + 3 * Z95) / 96
    return Z95 + first / freedom + second / freedom**2
