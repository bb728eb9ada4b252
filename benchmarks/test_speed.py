"""loadstone's side of the headline fits, for pytest-benchmark: `pytest benchmarks -k tall`."""

import pytest

from jobs.headline import headline_jobs

JOBS = [job for job in headline_jobs() if job.group == "headline" and job.subject != "scoring"]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_speed(benchmark, job):
    ((_, fit),) = job.ours(job.data())
    assert benchmark(fit).converged_
