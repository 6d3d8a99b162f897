import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from tfwire.cli.main import main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def samples():
    """The folder of real files, which is not part of the repository."""
    if not os.environ.get("TFWIRE_SAMPLES"):
        pytest.skip("TFWIRE_SAMPLES does not name the folder of real sample files")
    return Path(os.environ["TFWIRE_SAMPLES"]).resolve()


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Runs a command in this process: cli("show", path) gives its status, stdout and stderr."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def cases():
    """The folder of small inputs that each stand for a kind of fault."""
    return Path(__file__).parent / "cases"


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("tests POSIX behaviour")
