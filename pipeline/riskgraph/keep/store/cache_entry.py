"""One row of the fit cache."""

from typing import NamedTuple

# The test key of an entry that holds a pickled model. It is copied, and never unpickled, by a run.
MODEL = b"model"
# What comes before the test key of an entry that holds one fit's risks by iteration, as doubles.
CURVE = b"curve of "


class CacheEntry(NamedTuple):
    """The outputs of several fits on one training set, for one test set, packed in the order of `fits`.

    If the fits could read more than their rows, `reads` lists what they did, as JSON, and `inputs` is a
    digest of what that held and of the rows' index.
    """

    train: bytes
    test: bytes
    fits: list[bytes]
    seconds: list[float]
    warnings: list[str]
    output_mask: int
    packed: bytes
    reads: bytes = b""
    inputs: bytes = b""
