"""Run by each Python that a test starts. At the usual rate, collections take a fifth of its imports' time."""

import gc

gc.set_threshold(50_000)
