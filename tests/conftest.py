import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import bffresults as bff
from tests.helpers import EXAMPLE

REFERENCE_DATA = os.environ.get("BFFRESULTS_REFERENCE_DATA")
os.environ["MPLBACKEND"] = "agg"


def pytest_collection_modifyitems(config, items):
    if not REFERENCE_DATA:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("reference")])
        items[:] = [item for item in items if not item.get_closest_marker("reference")]
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no CUDA device"))


@pytest.fixture(scope="session")
def data():
    return Path(REFERENCE_DATA).resolve()


@pytest.fixture(scope="session")
def example():
    return bff.Results.load(EXAMPLE)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
