"""Looks for shapes where FactorAnalysis is slow: odd sizes, and too few or too many factors."""

from functools import partial

import workloads
from compare import report
from jobs import factor_jobs

# rows, features, true factors, fitted factors
SHAPES = [
    (100, 7, 1, 1),
    (300, 60, 3, 3),
    (200, 2_000, 5, 5),
    (2_000, 257, 8, 8),
    (2_000, 257, 8, 3),
    (2_000, 257, 8, 16),
    (20_000, 50, 4, 12),
    (20_000, 400, 64, 64),
    (20_000, 700, 3, 3),
    (10_000, 1_500, 20, 5),
    (10_000, 1_500, 20, 30),
    (3_000, 3_001, 200, 200),
    (1_000, 20_000, 10, 3),
    (1_000, 20_000, 10, 20),
    (50, 50_000, 4, 4),
]

if __name__ == "__main__":
    jobs = []
    for n, p, true, fitted in SHAPES:
        data = partial(workloads.factor_data, n, p, true, seed=1)
        jobs.append(factor_jobs(f"{n} x {p}, q {fitted} of {true}", data, fitted, False)[0])
    report(jobs)
