"""Several GPUs in this machine, each with a process of its own."""

import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.queues import SimpleQueue

from harness.fleet.errands import Delivery, Errand, Pool, perform
from harness.measure.opening import Order
from harness.measure.settings import Settings

_own_order: Order  # of a card's process


def cards(settings: Settings) -> list[str]:
    if (devices := settings.devices()) != ["all"]:
        return devices
    import torch

    return [f"gpu:{index}" for index in range(torch.cuda.device_count())] or ["cpu"]


@contextmanager
def card_pool(order: Order, devices: Sequence[str]) -> Iterator[Pool]:
    context = multiprocessing.get_context("spawn")  # a GPU runtime does not survive a fork
    unclaimed: SimpleQueue[str] = context.SimpleQueue()
    for device in devices:
        unclaimed.put(device)
    theirs, lifeline = context.Pipe(duplex=False)
    with ProcessPoolExecutor(len(devices), context, _claim, (order, unclaimed, theirs)) as processes, theirs, lifeline:
        yield Pool(len(devices), lambda errand: processes.submit(_perform, errand))


def _claim(order: Order, unclaimed: "SimpleQueue[str]", lifeline: Connection) -> None:
    def end_with_the_harness() -> None:
        lifeline.poll(None)
        os._exit(0)

    global _own_order
    _own_order = order.on(unclaimed.get())
    os.setsid()  # Ctrl-C is for the harness
    threading.Thread(target=end_with_the_harness, daemon=True).start()


def _perform(errand: Errand) -> Delivery:
    return perform(_own_order, errand)
