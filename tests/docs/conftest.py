import pytest


@pytest.fixture(autouse=True)
def _in_this_process(client):
    """The examples name no client, and a cluster would cost more than all their fits."""
    with client.as_current():
        yield
