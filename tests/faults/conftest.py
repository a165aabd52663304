import pytest

import riskgraph as rg
from faults.gated import Gated
from faults.rig import FACTORS, Rig, numbers, table


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def study(client):
    """The rig's study, from Python."""
    frame = table()

    def evaluate(others=None, **options):
        models = {"shrunk": rg.Grid(Gated(), {"factor": FACTORS}), **(others or {})}
        data = rg.Data(frame.drop(columns="y"), frame.y)
        options = {"client": client, "select": rg.SameFolds(), "estimate": rg.KFold(3), **options}
        return rg.evaluate(data, models, **options)

    return evaluate


@pytest.fixture(scope="session")
def undisturbed(study):
    return numbers(study())
