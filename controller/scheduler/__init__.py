"""Which card runs which jobs next. It has no I/O and no clock: see docs/scheduler.md."""

from cardhive.controller.scheduler.jobs import Assignment, Job, Work
from cardhive.controller.scheduler.policy import Scheduler

__all__ = ["Assignment", "Job", "Scheduler", "Work"]
