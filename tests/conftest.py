"""Settings and fixtures that all tests share."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: an example that triggers compilation takes seconds.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# Resolved now, before any test changes the working directory or the environment.
DATA_DIR = Path(os.environ["MARGRAVE_DATA"]).resolve() if os.environ.get("MARGRAVE_DATA") else None


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets. CI must have it; elsewhere its tests are skipped."""
    if DATA_DIR is None or not DATA_DIR.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("MARGRAVE_DATA does not name a folder of data sets (see docs/datasets.md)")
    return DATA_DIR
