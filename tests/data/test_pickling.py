import pickle
import subprocess
import sys

import polars as pl
import pytest

from riskgraph.compute.fitting.pickling import pickled_rows


def test_frames_and_functions_come_back():
    frame = pl.DataFrame({"a": [1.5, None], "b": ["x", "y"]})
    back, column, function = pickle.loads(pickled_rows((frame, frame["a"], lambda: 3)))
    assert back.equals(frame)
    assert column.equals(frame["a"])
    assert function() == 3


READ_WHILE_PICKLED = """
import threading
import polars as pl
from riskgraph.compute.fitting.pickling import pickled_rows

frame = pl.DataFrame({"a": range(20_000), "b": [0.5] * 20_000})
reader = threading.Thread(target=lambda: [frame.to_numpy().shape for _ in range(500)])
reader.start()
while reader.is_alive():
    pickled_rows(frame)
"""


@pytest.mark.slow
def test_a_polars_frame_can_be_pickled_while_a_fit_reads_it():
    assert subprocess.run([sys.executable, "-c", READ_WHILE_PICKLED], timeout=120).returncode == 0
