"""Your lab's own options and fixtures for the Python tests in testsuites/. hil itself needs nothing here."""

from pathlib import Path

import pytest
from PIL import Image


def pytest_addoption(parser):
    parser.addoption("--frame", type=Path, help="a picture from your product's camera (default: a drawn one)")


@pytest.fixture(scope="session")
def camera_frame(pytestconfig):
    """An RGB picture, such as the product's camera would take."""
    path = pytestconfig.getoption("frame")
    return (Image.open(path) if path else Image.radial_gradient("L")).convert("RGB")
