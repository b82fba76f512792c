"""The doctor command."""

from typing import Annotated

import typer

from harness.cli import measuring, options, terminal
from harness.errors import UsageError

_MARKS = {True: ("ok", "green"), False: ("FAILED", "red"), None: ("missing", "yellow")}


def doctor(
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, rocm, or one card as in cuda:1.")] = "auto",
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each step.")] = 25,
    aiter: measuring.Aiter = None,
    no_sandbox: measuring.NoSandbox = False,
    json: options.Json = False,
) -> None:
    """Test what works on this machine, and say why the rest does not."""
    import msgspec

    from harness.cli.bars import Bars
    from harness.measure.opening import Order, open_session
    from harness.measure.settings import Settings
    from harness.report.text import printable

    settings = Settings(device=device, timeout=timeout, aiter=aiter, sandbox=not no_sandbox)
    card, *others = settings.devices()
    if others or card == "all":
        raise UsageError("doctor tests one device at a time")
    with Bars() as bars, open_session(Order(settings, "test").on(card), bars) as session:
        from harness.measure.selftest import examine

        findings = list(examine(session))
        transport = "device memory" if session.device.shares_memory else "host memory"
        facts = msgspec.to_builtins(session.environment) | {"transport": transport}
    if json:
        terminal.emit_json({"environment": facts, "findings": [finding._asdict() for finding in findings]})
    else:
        typer.echo("".join(f"{name:<12} {printable(str(value))}\n" for name, value in facts.items()))
        for subject, works, detail in findings:
            mark, colour = _MARKS[works]
            typer.echo(f"{typer.style(f'{mark:<8}', fg=colour)}{subject}{printable(detail and f': {detail}')}")
    raise typer.Exit(1 if any(finding.works is False for finding in findings) else 0)
