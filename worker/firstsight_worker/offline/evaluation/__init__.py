"""Running detectors over a file, and keeping a record of what they did."""

from firstsight_worker.offline.evaluation.record import Record
from firstsight_worker.offline.evaluation.run import Candidate, run_stream
from firstsight_worker.offline.evaluation.table import print_scores
from firstsight_worker.offline.evaluation.teacher import Teaching

__all__ = ["Candidate", "Record", "Teaching", "print_scores", "run_stream"]
