"""Years of nights through the monitor's own kernels, each year with a promoted risk that is an estimate."""

import numpy as np

from riskgraph.conclude.stats import monitoring
from riskgraph.conclude.stats.intervals import corrected_t

FALSE_ALARMS = 0.05


def errors(rate):
    return lambda random, shape: (random.random(shape) < rate).astype(float)


def squared_errors(variance, df=None):
    """Of normal noise, or of Student's t."""
    if df is None:
        return lambda random, shape: variance * random.standard_normal(shape) ** 2
    return lambda random, shape: variance * random.standard_t(df, shape) ** 2


def promote(random, draw, rows, margin, highest):
    """The scale that the default scheme, two repeats of five folds, gives on `rows` losses."""
    losses = draw(random, rows)
    folds = np.concatenate([random.permutation(losses).reshape(5, -1).mean(axis=1) for _ in range(2)])
    high = corrected_t(folds, 1 / 4).limits(monitoring.interval_level(FALSE_ALARMS))[1]
    return monitoring.make_scale(losses, losses.mean(), high, margin, 0, highest)


def first_alarms(
    healthy, worse=None, *, change=1, years, nights=365, rows=50, promoted_on=1000, margin=None, highest=1
):
    """For each year, the night of its first alarm, from 1, or infinity. `worse` starts on night `change`."""
    random = np.random.default_rng(0)
    scales = [promote(random, healthy, promoted_on, margin, highest) for _ in range(years)]
    scale = monitoring.Scale(*np.array(scales).T[:, :, None])
    wealth, first = monitoring.no_wealth(years), np.full(years, np.inf)
    for night in range(1, nights + 1):
        draw = worse if worse and night >= change else healthy
        wealth = monitoring.advance(
            wealth, night - 1, monitoring.excesses(draw(random, (years, rows)), scale)
        )
        is_over = monitoring.log_evidence(wealth) >= monitoring.alarm_level(FALSE_ALARMS)
        first[is_over] = np.minimum(first[is_over], night)
    return first


def false_alarm_share(healthy, **options):
    return float(np.isfinite(first_alarms(healthy, **options)).mean())


def median_delay(healthy, worse, change, **options):
    """In nights, counting that of the change. Years that alarmed before it are left out."""
    first = first_alarms(healthy, worse, change=change, nights=change + 120, **options)
    return float(np.median(first[first >= change] - change + 1))
