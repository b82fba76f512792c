"""One piece of a campaign, done by another process on a device of its own."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from harness.measure.campaign import Campaign
from harness.measure.opening import Order, open_session
from harness.measure.progress import Progress

Errand = Callable[[Campaign], Any]


class Delivery(NamedTuple):
    result: Any
    warnings: list[str]


class Pool(NamedTuple):
    devices: int
    submit: Callable[[Errand], Future[Delivery]]


class _Listener(Progress):
    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def perform(order: Order, errand: Errand) -> Delivery:
    """Stores nothing, so that an errand that is lost and repeated leaves no trace."""
    listener = _Listener()
    with open_session(order, listener) as session:
        return Delivery(errand(Campaign(session, None)), listener.warnings)
