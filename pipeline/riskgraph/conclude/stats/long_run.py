"""The long-run variance of a series, from its slowest cosines. Time runs along the last axis."""

import math

import numpy as np

from riskgraph.conclude.stats.spread import Spread, spread_from_variance

# With this many independent points to each, the cosines hold nine tenths of the long-run variance.
_POINTS_A_COSINE = 3
# The spectrum is fitted to this many times the usual cosines.
_FITTED = 8
# Levels of white noise beside the spectrum's peak, and the gain in log-likelihood that admits any.
_NOISES, _GAIN_FOR_NOISE = (0, 0.02, 0.1), 3


def cosine_count(points: int) -> int:
    """The rule of Lazarus and others, which holds up to a lag-one correlation of about 0.7."""
    # The nudge keeps a whole number, such as the 40 of 1000 points, from being rounded down.
    return math.floor(0.4 * points ** (2 / 3) + 1e-9)


def cosine_squares(deviations: np.ndarray, count: int) -> np.ndarray:
    """Each estimates the long-run variance, if its cosine is slow enough."""
    from scipy import fft  # slow to import, and only losses in time order need it

    return np.square(fft.dct(deviations, norm="ortho")[..., 1 : count + 1])


def _independent_points(squares: np.ndarray) -> np.ndarray:
    """How many a series is worth, by Whittle's fit of an AR(1) spectrum to its `cosine_squares`.

    The fit may add white noise, which would hide a lasting part of the series from a lag-one correlation.
    """
    count = squares.shape[-1]
    worths, noises = (each.ravel() for each in np.meshgrid(np.geomspace(1, 10 * count, 80), _NOISES))
    spectra = noises + 1 / (1 + np.square(np.pi / 2 * np.arange(1, count + 1)[:, None] / worths))
    misfits = count / 2 * (np.log(squares @ (1 / spectra)) + np.log(spectra).mean(axis=0))
    return worths[(misfits + _GAIN_FOR_NOISE * (noises > 0)).argmin(axis=-1)]


@np.errstate(all="ignore")
def allowing_for_persistence(series: np.ndarray, fewest: int) -> Spread:
    """The mean, with the cosine estimator cut down to the cosines that the series' memory leaves whole."""
    points, centre = series.shape[-1], series.mean(axis=-1)
    if not (most := cosine_count(points)):
        return spread_from_variance(centre, math.nan, 0, series)
    squares = cosine_squares(series - centre[..., None], _FITTED * most)
    count = np.minimum(np.maximum(_independent_points(squares) // _POINTS_A_COSINE, fewest), most)
    usual = squares[..., :most]
    of_slowest = usual.mean(axis=-1, where=np.arange(most) < count[..., None])
    # A few cosines can be small by chance, and persistence never lowers the variance.
    return spread_from_variance(centre, np.maximum(of_slowest, usual.mean(axis=-1)) / points, count, series)
