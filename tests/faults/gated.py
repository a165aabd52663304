"""A user's own module. The rig copies it beside a workflow, where no worker of a cluster can import it."""

import ctypes
import os
import signal
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin


class Gated(RegressorMixin, BaseEstimator):
    """Shrunk least squares. Once `folder` has noted as many fits as its file `gate` says, the rest wait."""

    def __init__(self, factor=1.0, folder=None, mischief=None, seconds=0.0):
        self.factor, self.folder, self.mischief, self.seconds = factor, folder, mischief, seconds

    def fit(self, X, y):
        if self.folder is not None:
            self._pass_gate(Path(self.folder))
        time.sleep(self.seconds)
        if self.mischief == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif self.mischief == "hang":
            self._note("hanging")
            ctypes.PyDLL(None).sleep(3600)  # with the interpreter's lock held
        elif self.mischief == "hog":
            held = [np.ones(10**7) for _ in range(15)]
            time.sleep(len(held) * 60)
        self.coef_ = self.factor * np.linalg.lstsq(np.asarray(X), y)[0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.coef_

    def _pass_gate(self, folder):
        if self._is_shut(folder):
            self._note("waiting")
        while self._is_shut(folder):
            time.sleep(0.05)
        self._note("fits")

    def _is_shut(self, folder):
        def read(name):  # by compiled code alone, or the cache would take these files for the fit's inputs
            if (descriptor := ctypes.CDLL(None).open(bytes(folder / name), os.O_RDONLY)) < 0:
                raise FileNotFoundError(name)
            with os.fdopen(descriptor) as file:
                return file.read()

        try:
            return len(read("fits").split()) >= int(read("gate"))
        except FileNotFoundError:
            return False

    def _note(self, name):
        with (Path(self.folder) / name).open("a") as file:
            file.write(f"{os.getpid()}\n")
