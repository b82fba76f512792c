files:
  - {"name": "submission.py", "source": "@SUBMISSION@"}
  - {"name": "reference.py", "source": "reference.py"}
  - {"name": "eval.py", "source": "reference.py"}
lang: "py"
description: Scale the rows of a transposed matrix into a given buffer, and return that and its row sums.
ranking_by: "last"
tests:
  - {"rows": 3, "kind": "normal", "seed": 1}
benchmarks:
  - {"rows": 16, "kind": "normal", "seed": 2}
  - {"rows": 64, "kind": "uniform", "seed": 3}
