"""Finding, naming, hashing and linting candidate files, without importing them. Never imports torch."""

from harness.submissions.candidate import Candidate
from harness.submissions.find import find_candidates
from harness.submissions.names import natural_key
from harness.submissions.origin import names_a_file

__all__ = ["Candidate", "find_candidates", "names_a_file", "natural_key"]
