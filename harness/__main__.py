import sys

# `python -m` puts the current folder first, where a submission called copy.py would stand in for the real module.
if not sys.flags.safe_path:
    sys.path.append(sys.path.pop(0))

from harness.cli.app import main

main()
