"""Logs in the service's formats, with made-up times."""

from harness.tasks import BOARDS

MM = BOARDS["mm"]
TIMES = (6.5, 11.5, 6.25, 6.75, 13.5, 12.5)
RANKED = (7.5, 12.5, 7.25, 7.75, 14.5, 13.5)
PASSED = ("✅ Testing successful", "✅ Benchmarking successful", "✅ Leaderboard run successful")


def spec(shape):
    return "; ".join(f"{key}: {value}" for key, value in sorted((shape | {"seed": 7}).items()))


def rows(times=TIMES, shapes=MM.benchmarks):
    return "\n".join(
        f"{spec(shape)}\n ⏱ {us} ± 0.02 µs\n ⚡ 5.00 µs 🐌 2.15 ms\n" for shape, us in zip(shapes, times, strict=False)
    )


def section(heading, body):
    return f"\n\n## {heading}:\n```\n{body}```"


def part(verdicts, body="", secret=False, workflow=1):
    title = f"**MI355X on GitHub{' (secret)' if secret else ''} ✅ success**"
    system = "" if secret else "\nRunning on:\n* GPU: `AMD Instinct MI355X`\n* Torch: `2.10.0+rocm7.1`\n"
    lines = "".join(f"> {verdict}\n" for verdict in verdicts)
    return f"{title}\n> Workflow [{workflow}](<link>) completed\n{lines}{system}{body}".replace('"', '\\"')


def report(*parts):
    return '"' + '","'.join(parts) + '"\n'


def header(mode="benchmark", leaderboard=MM.leaderboard):
    return f"Submitting to leaderboard: {leaderboard}\nGPU: MI355X\nMode: {mode}\nFile: submission.py\n\n"


def benchmark_log(times=TIMES, printed="built\n"):
    body = section("Benchmarks", rows(times)) + section("Program stdout", printed)
    return f"{header()}STDOUT (Run 1):\n{printed}\n{report(part(PASSED[1:2], body))}"


def leaderboard_log(secret=PASSED):
    tests = "\n".join(f"✅ {spec(shape)}\n> Maximum error: 0.5" for shape in MM.tests)
    body = section("✅ Passed 4/4 tests", tests) + section("Benchmarks", rows())
    public = part(PASSED, body + section("Ranked Benchmark", rows(RANKED)))
    return header("leaderboard") + report(public, part(secret, secret=True))
