"""Which card runs which jobs next. It has no I/O and no clock: see docs/scheduler.md."""

from cardhive.controller.scheduler.events import Scheduler
from cardhive.controller.scheduler.jobs import Assignment, Job, Work
from cardhive.controller.scheduler.policy import Policy
from cardhive.controller.scheduler.tally import Tally

__all__ = ["Assignment", "Job", "Policy", "Scheduler", "Tally", "Work"]
