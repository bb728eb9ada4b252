"""What every test shares."""

import os
import signal

import pytest

# The tests run in several processes, so no thread should spin while it waits.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def ctrl_c():
    """Makes SIGINT raise KeyboardInterrupt, here and in any Python that the test starts.

    A shell starts background jobs with SIGINT ignored, and Python then leaves it so.
    """
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
