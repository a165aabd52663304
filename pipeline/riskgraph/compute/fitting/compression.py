"""Compresses bytes for the cache and the store, without loss."""

from typing import Any

# Of so many bytes or more, so many blocks of this size are tried first.
_MANY_BYTES, _SAMPLES, _BLOCK = 2**20, 16, 2**12
# Doubles that are noise shrink by a twentieth, and that takes as long as writing them several times.
_LEAST_GAIN = 0.1


def compressed(content: Any) -> bytes:
    """A Zstandard frame. If a sample hardly shrinks, only repeats are sought, which is far quicker."""
    raw, level = memoryview(content).cast("B"), 1
    if len(raw) >= _MANY_BYTES:
        sample = b"".join(
            raw[start : start + _BLOCK] for start in range(0, len(raw), len(raw) // _SAMPLES & ~7)
        )
        level = 1 if len(_codec(1).encode(sample)) < (1 - _LEAST_GAIN) * len(sample) else -1
    return bytes(_codec(level).encode(raw))


def decompressed(content: bytes) -> bytes:
    return _codec(1).decode(content)


def _codec(level: int) -> Any:
    from numcodecs import Zstd  # slow to import, and a small study has no need of it

    return Zstd(level=level)
