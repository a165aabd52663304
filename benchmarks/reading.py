"""rg.read beside pandas.read_csv, on long and wide files. Run `python benchmarks/reading.py [NAME ...]`.

Each read has a process of its own. Its time is the best of five, and its memory is the rise in the peak.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import riskgraph as rg

SHAPES = {"long": (300_000, 20), "long-10x": (3_000_000, 20), "wide": (200, 2000), "wide-10x": (200, 20_000)}


def write(path, rows, width):
    """Of twenty columns, twelve hold decimals, one of them with gaps; four whole numbers; and four words."""
    random, columns = np.random.default_rng(0), {}
    words = pa.array(["north", "south", "east", "west", "unknown"])
    for place in range(width - 1):
        if place % 20 < 12:
            gaps = random.random(rows) < 0.05 * (place % 20 == 0)
            columns[f"x{place}"] = pa.array(random.normal(50, 20, rows).round(4), mask=gaps)
        elif place % 20 < 16:
            columns[f"x{place}"] = random.integers(1000, size=rows)
        else:
            columns[f"x{place}"] = words.take(random.integers(5, size=rows))
    columns["y"] = words.take(random.integers(2, size=rows))
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def with_riskgraph(path):
    return rg.read(path, target="y")


def measure(reader, path, small):
    reader(small)  # imports are no part of it
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts afresh
    before, first = peak(), timed(reader, path)
    rise = peak() - before
    return min(first, *(timed(reader, path) for _ in range(4))), rise


def timed(reader, path):
    start = time.perf_counter()
    reader(path)
    return time.perf_counter() - start


def peak():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "table.csv"), Path(folder, "small.csv")
        write(small, 50, 20)
        for name in sys.argv[1:] or SHAPES:
            write(path, *SHAPES[name])
            (ours, held), (theirs, peer) = (
                apart(measure, each, path, small) for each in (with_riskgraph, pd.read_csv)
            )
            print(
                f"{name}: {ours:.2f} s, pandas {theirs:.2f} s ({ours / theirs:.2f}x); "
                f"{held:.0f} MB, pandas {peer:.0f} MB ({held / peer:.2f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
