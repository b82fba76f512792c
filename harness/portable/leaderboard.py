"""The modules that a submission finds beside it on the leaderboard: `task`, `utils` and `reference`."""

from pathlib import Path

from harness.tasks import BOARDS

_FOLDER = Path(__file__).with_name("leaderboard_files")

FILES: dict[str, dict[str, bytes]] = {
    task: {
        "task.py": (_FOLDER / "task.py").read_bytes(),
        "utils.py": (_FOLDER / "utils.py").read_bytes(),
        "reference.py": (_FOLDER / f"{task}_reference.py").read_bytes(),
    }
    for task in BOARDS
}
