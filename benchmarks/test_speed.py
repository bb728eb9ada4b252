"""loadstone's side of every job, for pytest-benchmark: `pytest benchmarks -k tall`."""

from functools import lru_cache

import pytest

from jobs import standard_jobs


@lru_cache(maxsize=1)
def made_by(data):
    return data()


@pytest.mark.parametrize("job", standard_jobs(), ids=lambda job: job.name)
def test_speed(benchmark, job):
    result = benchmark(job.ours(made_by(job.data)))
    assert result.converged_ if hasattr(result, "fit") else len(result) > 0
