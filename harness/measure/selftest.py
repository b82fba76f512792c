"""Small submissions with known outcomes, which show what works on this machine."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness.measure.campaign import Campaign
from harness.measure.session import Session
from harness.store.record import Run, Status
from harness.submissions.candidate import Candidate, content_hash
from harness.tasks import BOARDS

_SHAPES = {
    "mm": {"m": 8, "n": 256, "k": 512},
    "moe": dict(zip(BOARDS["moe"].keys, (8, 1024, 256, 16, 4, 1), strict=True)),
}
_PLAIN = """
import time, torch
from harness import mxfp4

def plain(data):
    a, b = (mxfp4.round_trip(matrix, mxfp4.MM) for matrix in data[:2])
    return (a @ b.T).bfloat16()

def custom_kernel(data):
"""
_TRITON = """
import triton, triton.language as tl

@triton.jit
def copy(source, target):
    index = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(target + index, tl.load(source + index))
"""
_AITER = "from reference import ref_kernel as custom_kernel"
_SIDE_STREAM = """
    side.wait_stream(torch.cuda.current_stream())
    output = plain(data).neg()
    with torch.cuda.stream(side):
        torch.cuda._sleep({cycles})
        return output.neg_()

side = torch.cuda.Stream()
"""
_DELAY_US = {False: 20_000, True: 200}  # by whether the device is a GPU
_CLOCK_TOLERANCE = 0.25


class Finding(NamedTuple):
    subject: str
    works: bool | None  # None if this machine lacks something that it need not have
    detail: str = ""


def examine(session: Session) -> Iterator[Finding]:
    """`session` must be one that checks, so that a CPU runs Triton kernels."""
    campaign, device = Campaign(session, None), session.device
    trials: dict[str, tuple[str, Status]] = {
        "a right kernel passes": (_PLAIN + "    return plain(data)", "pass"),
        "a wrong kernel fails": (_PLAIN + "    return plain(data).roll(1, 0)", "wrong"),
        "a changed input is noticed": (_PLAIN + "    return plain(data) + data[1].zero_()[0, 0]", "rejected"),
        "a crash is contained": (_PLAIN + "    import ctypes; ctypes.string_at(8)", "crashed"),
        "Triton kernels run": (
            _TRITON + _PLAIN + "    out = torch.empty_like(x := plain(data)); copy[(8,)](x, out); return out",
            "pass",
        ),
        "aiter's GEMM runs": (_AITER, "pass"),
    }
    if device.is_gpu:
        source = _PLAIN + _SIDE_STREAM.format(cycles=device.spin_cycles(200_000))
        trials["work on a side stream is noticed"] = source, "rejected"
    runs = campaign.check([_candidate("mm", source) for source, _ in trials.values()], [_SHAPES["mm"]])
    for (subject, (_, expected)), run in zip(trials.items(), runs, strict=True):
        yield _finding(subject, run, expected)
    yield _finding("aiter's fused_moe runs", campaign.check([_candidate("moe", _AITER)], [_SHAPES["moe"]])[0], "pass")
    yield _clock(campaign, session)


def _clock(campaign: Campaign, session: Session) -> Finding:
    subject, device = "the clock sees a known delay", session.device
    delay = _DELAY_US[device.is_gpu]
    wait = f"torch.cuda._sleep({device.spin_cycles(delay)})" if device.is_gpu else f"time.sleep({delay / 1e6})"
    sources = (f"{_PLAIN}    {line}; return plain(data)" for line in ("pass", wait))
    prompt, delayed = campaign.sweep([_candidate("mm", source) for source in sources], [_SHAPES["mm"]])
    if not (prompt.geomean_us and delayed.geomean_us):
        return Finding(subject, False, prompt.message or delayed.message or "")
    seen = delayed.geomean_us - prompt.geomean_us
    return Finding(subject, abs(seen / delay - 1) < _CLOCK_TOLERANCE, f"{delay:,} µs read as {seen:,.0f}")


def _candidate(task: str, source: str) -> Candidate:
    return Candidate("self-test", task, source.encode(), content_hash(source.encode()), Path("self-test.py"))


def _finding(subject: str, run: Run, expected: Status) -> Finding:
    if run.status == expected:
        return Finding(subject, True)
    headline = (run.message or "").partition("\n")[0]
    if run.status == "timeout":
        return Finding(subject, None, "not finished; aiter's first builds take minutes, so try --timeout 900")
    return Finding(subject, None if run.status == "unsupported" else False, f"{run.status}: {headline}")
