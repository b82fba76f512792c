"""Two cards of one model can differ by more than two versions do. A common baseline cancels that."""

from harness.store.record import Run


class Leveller:
    def __init__(self) -> None:
        self._first: dict[str, float] = {}  # the baseline's first score on each model of device

    def level(self, runs: list[Run], baseline: Run) -> list[Run]:
        """Scale the times of `runs`, but not their raw samples, by how `baseline` did beside them."""
        score = baseline.geomean_us
        factor = score and round(self._first.setdefault(baseline.environment.device, score) / score, 5)
        for run in runs:
            if not factor:
                run.notes.append(f"The common baseline, {baseline.label}, failed on this card, so no times are scaled.")
            elif factor != 1 and any(result.us for result in run.shapes):
                run.card_factor = factor
                run.geomean_us = run.geomean_us and round(run.geomean_us * factor, 3)
                for result in run.shapes:
                    result.us = result.us and round(result.us * factor, 3)
                run.notes.append(f"Times are scaled by {factor:.4f}, so that {baseline.label} ties on every card.")
        return runs
