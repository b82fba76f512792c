"""Where the measuring happens: on one device here, on several, or on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.fleet.cards import card_pool, cards
from harness.fleet.dispatcher import Dispatcher
from harness.measure.campaign import Campaign
from harness.measure.opening import Order, open_session
from harness.measure.progress import Progress
from harness.store.files import Store


@contextmanager
def open_campaign(order: Order, progress: Progress, store: Store | None) -> Iterator[Campaign | Dispatcher]:
    if order.settings.ray:
        from harness.fleet.cluster import cluster_pool

        opened = cluster_pool(order)
    elif len(devices := cards(order.settings)) > 1:
        opened = card_pool(order, devices)
    else:
        with open_session(order.on(devices[0]), progress) as session:
            yield Campaign(session, store)
        return
    with opened as pool:
        yield Dispatcher(pool, progress, store)
