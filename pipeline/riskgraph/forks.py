"""Notes a fork of a process that has loaded Dask. The child has Dask's thread pools without their threads."""

import os
import sys

_forks_after_dask: list[bool] = []


def was_forked_after_dask() -> bool:
    return any(_forks_after_dask)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks_after_dask.append("distributed" in sys.modules))
