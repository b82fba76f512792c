"""How fast a device can possibly be: datasheet bandwidth, and the dense peak of its narrowest type."""

from typing import NamedTuple

from harness.tasks.board import Work


class Ceiling(NamedTuple):
    terabytes_per_s: float
    tera_operations_per_s: float

    def floor_us(self, work: Work) -> float:
        return max(work.bytes / self.terabytes_per_s, work.operations / self.tera_operations_per_s) / 1e6


# The first name that a device's name contains decides.
_KNOWN = {
    "MI355": Ceiling(8.0, 10_066),
    "MI350": Ceiling(8.0, 9_227),
    "MI325": Ceiling(6.0, 2_615),
    "MI300X": Ceiling(5.3, 2_615),
    "B200": Ceiling(8.0, 10_000),
    "H200": Ceiling(4.9, 1_979),
    "H100 NVL": Ceiling(3.9, 1_671),
    "H100 PCIe": Ceiling(2.0, 1_513),
    "H100": Ceiling(3.35, 1_979),
    "A100": Ceiling(2.04, 1_248),
}
# Far beyond any device of the kind, so only for telling that a time is impossible.
ANY_CPU, ANY_GPU = Ceiling(10, 1_000), Ceiling(100, 100_000)


def ceiling_of(device_name: str) -> Ceiling | None:
    return next((ceiling for name, ceiling in _KNOWN.items() if name in device_name), None)
