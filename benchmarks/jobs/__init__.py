"""What is timed, and against whom. The side-by-side report and the pytest suite share it."""

from jobs.command import command_jobs
from jobs.functions import function_jobs
from jobs.headline import headline_jobs
from jobs.job import Job
from jobs.methods import method_jobs
from jobs.structures import structure_jobs


def all_jobs() -> list[Job]:
    return [*headline_jobs(), *method_jobs(), *function_jobs(), *structure_jobs(), *command_jobs()]
