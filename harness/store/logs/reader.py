"""Walks through a log and tells its jobs apart. Every format may be cut short, or follow any other."""

import re
from collections.abc import Callable, Collection
from typing import Literal

from harness.store.logs import evaluator, summaries
from harness.store.logs.job import MODES, ORDER, Job, Stage
from harness.store.logs.lines import Line, clean_lines
from harness.store.logs.sections import Rows
from harness.store.logs.times import TIME, score
from harness.store.record import Mode, ShapeResult, Status

Found = re.Match[str]
_MOST_ROWS = 100  # of one stage; no leaderboard has as many shapes
_HEADER = re.compile(r"Submitting to leaderboard: (\S+)|Submission #(\d{1,18})$")
_TITLE = re.compile(r'(?i)"?(\w+) on (?:GitHub|Modal)( \(secret\))?(?: ?(?:✅|❌|:\w+:) ?\w*)?$')
_ERROR = re.compile(r"(?:Application|Submission) error: ?(?:Server processing error: )?(.*)")
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)(?::|$)|Memory access fault")
_JSON_LINE = re.compile(r'[{}\[\]]|"\w+": ')


def read_jobs(log: str, keys: Collection[str] = ()) -> list[Job]:
    """`keys` are those of a problem folder's shapes."""
    reader = _Reader(keys)
    for line in clean_lines(log):
        reader.read(line)
    reader.end_blocks()
    return [job for job in reader.jobs if job.stages or job.error or job.leaderboard]


class _Reader:
    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys
        self.jobs: list[Job] = []
        self._json: list[str] = []
        self._evaluator: list[Found] = []
        self._start()

    def _start(self) -> None:
        self.job = Job()
        self.jobs.append(self.job)
        self._stage: Stage | None = None
        self._rows = Rows()
        self._titled = self._secret = self._quoted = False
        self._crashed: Mode | None = None
        # Text that the submission controls: what it printed, before or inside the report, and its source.
        self._inside: Literal["echo", "output", "code"] | None = None

    def read(self, line: Line) -> None:
        if self._inside and not self._leaves(line):
            if self._inside != "code" and _EXCEPTION.match(line.text):
                self.job.exception = line.text[:300]
        elif not self._joins_block(line.text):
            self._inside, self._quoted = None, self._quoted or line.opens_quote
            self._dispatch(line.text)
        if line.closes_quote and self._quoted:
            self._inside, self._quoted, self._rows = None, False, Rows()

    def _leaves(self, line: Line) -> bool:
        if _HEADER.match(line.text):
            return True
        if self._inside == "code":
            return False
        if _TITLE.match(line.text):
            return line.opens_quote or not (self._quoted or self._inside == "echo")
        if self._inside == "echo":
            return _ERROR.match(line.text) is not None
        return not self._quoted and line.text == "Running on:"

    def _joins_block(self, text: str) -> bool:
        """Collects the formats that are read whole: the closing JSON and the evaluator's lines."""
        found = evaluator.LINE.match(text)
        if found and (found[1] or self._evaluator):
            self._end_json()
            if found[1] and not found[2]:
                self._end_evaluator()
            self._evaluator.append(found)
            if not found[1]:
                self._end_evaluator()
            return True
        if text.startswith("{") and not (self._json and self._json[-1].endswith((",", "["))):
            self._end_json()
        if text.startswith("{") or (self._json and _JSON_LINE.match(text)):
            self._json.append(text)
            return True
        self._end_json()
        return False

    def end_blocks(self) -> None:
        self._end_json()
        self._end_evaluator()

    def _end_json(self) -> None:
        if self._json and (summary := summaries.parse_summary("".join(self._json))):
            if self.job.submission not in (None, summary.submission_id):
                self._start()
            summaries.add_summary(self.job, summary)
        self._json = []

    def _end_evaluator(self) -> None:
        if self._evaluator:
            self.jobs.append(evaluator.read_evaluator(self._evaluator, self._keys))
        self._evaluator = []

    def _dispatch(self, text: str) -> None:
        for pattern, handle in _RULES:
            if found := pattern.match(text):
                handle(self, found)
                return
        if text and (completed := self._rows.read(text, self._stage, self._keys)):
            self._add_row(*completed)

    def _add_row(self, row: ShapeResult, is_test: bool) -> None:
        if self._stage is None or is_test != (self._stage.mode == "test"):
            # The current client prints no headings.
            untitled: Mode = "benchmark" if self.job.requested == "benchmark" else "unknown"
            self._enter("test" if is_test else untitled)
        elif len(self._stage.rows) >= _MOST_ROWS or (
            # Some problem folders list a test twice.
            not (is_test and self._keys) and any(row.shape == other.shape for other in self._stage.rows)
        ):
            self._start_keeping_row()
            self._enter("test" if is_test else "unknown")
        assert self._stage
        self._stage.rows.append(row)

    def _start_keeping_row(self) -> None:
        rows = self._rows
        self._start()
        self._rows = rows

    def _enter(self, mode: Mode) -> None:
        if any(stage.rows and ORDER[stage.mode] >= ORDER[mode] for stage in self.job.stages.values()):
            self._start_keeping_row()
        self._stage, self._secret = self.job.stage(mode), False

    def header(self, found: Found) -> None:
        self._start()
        self.job.leaderboard, self.job.submission = found[1], int(found[2]) if found[2] else None

    def announcement(self, found: Found) -> None:
        if self.job.submission != int(found["id"]) and (self.job.leaderboard or self.job.rows()):
            self._start()
        self.job.submission, self.job.leaderboard = int(found["id"]), found["leaderboard"]
        self.job.file = found.groupdict().get("file") or self.job.file

    def field(self, found: Found) -> None:
        key, value = found.groups()
        job = self.job
        if key == "GPU":
            job.device = value
        elif key == "Torch":
            job.torch = value
        elif job.leaderboard is None and job.submission is None:
            return  # not under a header, so this is someone's note
        elif key == "Mode":
            job.requested = MODES.get(value.lower())
        elif key == "File":
            job.file = value
        elif key == "Submitted":
            job.submitted = value
        else:
            job.leaderboard = job.leaderboard or value.split()[0]

    def title(self, found: Found) -> None:
        if not found[2] and (self._titled or self.job.rows()):
            quoted = self._quoted
            self._start()
            self._quoted = quoted
        self._secret, self._titled = bool(found[2]), self._titled or not found[2]
        self._rows, self.job.device = Rows(), self.job.device or found[1]
        if "❌" in found[0] and not self._secret:
            self.job.error = "the service's job failed before it gave a result"

    def system(self, _: Found) -> None:
        if self.job.rows():
            self._start()
        self._secret = False

    def workflow(self, found: Found) -> None:
        if not self._secret:
            self.job.workflow = int(found[1])

    def verdict(self, found: Found) -> None:
        text = found[1].lower()
        mode = next((mode for word, mode in MODES.items() if word in text), self.job.requested or "unknown")
        if self.job.rows() and not (self._titled or self._secret):
            self._start()
        stage = self.job.stage(mode, self._secret)
        if "successful" in text:
            stage.status = stage.status or "pass"
            return
        status: Status = "crashed" if text.startswith(("running", "compilation")) else "wrong"
        stage.fail("timeout" if "(timeout)" in text else status, found[1])
        if status == "crashed" and not self._secret:
            self._crashed = mode

    def heading(self, found: Found) -> None:
        title = found[1].lower()
        mode: Mode = "ranked" if "ranked" in title else "benchmark" if "benchmark" in title else "test"
        if not (self._stage and self._stage.mode == mode and int(found[2] or 1) > 1):
            self._rows = Rows()
            self._enter(mode)

    def gap(self, _: Found) -> None:
        """Lines were cut out, perhaps with a heading or half a row among them."""
        self._stage, self._rows = None, Rows()

    def command(self, found: Found) -> None:
        if found[1] == "profile":
            self.untrusted(found)
        else:
            self._crashed = MODES[found[1]]

    def exit(self, found: Found) -> None:
        mode = self._crashed or self.job.requested or "unknown"
        self.job.stage(mode).fail("timeout" if found[0].startswith("timed") else "crashed", found[0])

    def untrusted(self, found: Found) -> None:
        self._rows = Rows()
        if "profil" in found[0].lower():
            self.job.error = "a profile has no check and no times"
        if found[0] != "Code:":
            self._inside = "echo" if found[0].startswith("STD") else "output"
        elif self.job.submission:
            self._inside = "code"

    def error(self, found: Found) -> None:
        if outcome := _OUTCOME.search(found[1]):
            self.outcome(outcome)
        elif "failed secret validation" in found[1]:
            summaries.add_run(self.job, "leaderboard", False, "", secret=True)
        else:
            self.job.error = found[1][:300] or "the client reported an error"

    def outcome(self, found: Found) -> None:
        if self.job.submission not in (None, int(found[1])):
            self._start()
        self.job.submission = int(found[1])
        summaries.add_outcome(self.job, found[2], (found[3] or "")[:300])

    def stated_score(self, found: Found) -> None:
        self.job.device = self.job.device or found["gpu"]
        secret = self._secret or "(secret)" in found[0]
        stage = self.job.stage("ranked", secret)
        stage.status, stage.score_us = stage.status or "pass", score(found["score"])

    def shown_run(self, found: Found) -> None:
        self.job.device = self.job.device or found[2]
        summaries.add_run(self.job, found[1], found[3] == "passed", found[4], bool(found[5]))

    def listed(self, found: Found) -> None:
        self.jobs.append(summaries.listed_job(found))


_OUTCOME = re.compile(r"Submission (\d{1,18}) (?:status: )?(accepted|failed|timed_out|hacked)\b(?:: (.*))?")
_PART = r"(?: \((\d{1,4})/\d+\))?"  # Discord splits a long section over several messages
_STAGE = r"(?:Running )?(?:Testing|tests|Benchmarking|benchmarks|Leaderboard run|leaderboard)"
_RULES: list[tuple[re.Pattern[str], Callable[[_Reader, Found], None]]] = [
    (re.compile(pattern), handle)
    for pattern, handle in (
        (_HEADER, _Reader.header),
        (r".{0,80}submission with id (?P<id>\d{1,18}) to leaderboard (?P<leaderboard>[\w-]+)", _Reader.announcement),
        (r"Submission (?P<id>\d{1,18}): (?P<file>.{1,200}) for (?P<leaderboard>[\w-]+)$", _Reader.announcement),
        (r"(GPU|Torch|Mode|File|Submitted|Leaderboard): (.{1,200})", _Reader.field),
        (_TITLE, _Reader.title),
        (r"Running on:$", _Reader.system),
        (r"Workflow \[?(\d{1,18})", _Reader.workflow),
        (rf"(?:✅|❌|:\w+:) ?({_STAGE} (?:successful|failed)(?: \([\w ]+\))?|Compilation failed)$", _Reader.verdict),
        (
            rf"(?i)(?:✅ ?|:\w+: )?(Passed \d+/\d+ tests|Test log|Benchmarks|Ranked Benchmarks?){_PART}:?$",
            _Reader.heading,
        ),
        (r"(?:Command )?python\S* eval\.py (test|benchmark|leaderboard|profile)\b", _Reader.command),
        (r"(?:timed out|exited with error code -?\d+) after [\d.]+ seconds", _Reader.exit),
        (rf"(?:Program|Compiler) std(?:out|err){_PART}:$|STD(?:OUT|ERR)(?: \(Run \d+\))?:|Code:$", _Reader.untrusted),
        (rf"Profiling(?: [a-z]+: \d[^(]*)?{_PART}:$", _Reader.untrusted),
        (_ERROR, _Reader.error),
        (_OUTCOME, _Reader.outcome),
        (r"Geomean score \(\w+\) on (?P<gpu>\S+): (?P<score>\S+ s)$", _Reader.stated_score),
        (
            rf".{{0,20}}(?:place|Personal best|Successful|submission) on (?P<gpu>\w+): (?P<score>{TIME})",
            _Reader.stated_score,
        ),
        (r"\[?(?:\.\.\.|…)\]?$|.{0,40}\b(?:truncated|omitted)\b", _Reader.gap),
        (summaries.SHOWN_RUN, _Reader.shown_run),
        (summaries.LISTED, _Reader.listed),
    )
]
