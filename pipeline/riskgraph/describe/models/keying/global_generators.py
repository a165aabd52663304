"""NumPy's and Python's global random generators, whose state is an accident of each process."""

import random
from typing import Any

import numpy as np


def global_generator(name: str) -> Any:
    function: Any = np.random.normal if name == "numpy" else random.seed
    return function.__self__


_NAMES = {id(global_generator(name)): name for name in ("numpy", "python")}


def global_generator_name(value: Any) -> str | None:
    return _NAMES.get(id(value))


def seeded_stand_ins(seed: int) -> dict[int, Any]:
    """A memo for `copy.deepcopy`, which would otherwise copy whatever state the generators are in."""
    return {
        id(global_generator("numpy")): np.random.RandomState(seed),
        id(global_generator("python")): random.Random(seed),
    }
