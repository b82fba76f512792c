"""The devices of a Ray cluster. Ray places the errands, and repeats those whose node is lost."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import harness
from harness.errors import UsageError
from harness.fleet.errands import Pool, perform
from harness.measure.opening import Order

_RETRIES = 3


@contextmanager
def cluster_pool(order: Order) -> Iterator[Pool]:
    address, (device, *others) = order.settings.ray, order.settings.devices()
    if others or ":" in device:
        raise UsageError("with --ray the cluster picks the cards; --device may be auto, gpu, cuda, rocm or cpu")
    if not find_spec("ray"):
        raise UsageError("--ray needs Ray: install mxbench with its `ray` extra")
    import ray

    if ray.is_initialized():
        raise UsageError("this process is already connected to Ray; call ray.shutdown() first")
    try:
        # The nodes run this very code, whichever mxbench they have installed.
        ray.init(
            address, runtime_env={"py_modules": harness.__path__[:1]}, logging_level=logging.ERROR, log_to_driver=False
        )
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise UsageError(f"cannot connect to Ray at {address}: {error}") from error
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        if gpus and device != "cpu":
            devices, needs, device = gpus, {"num_gpus": 1, "num_cpus": 0}, "gpu" if device == "all" else device
        elif device in ("auto", "all", "cpu") and (cores := [node["CPU"] for node in nodes if node.get("CPU")]):
            # A CPU measurement needs a whole node.
            devices, needs, device = cores.count(max(cores)), {"num_cpus": max(cores)}, "cpu"
        else:
            raise UsageError(f"the Ray cluster at {address} has no {device} device")
        remote = ray.remote(perform).options(max_retries=_RETRIES, **needs)
        yield Pool(devices, lambda errand: remote.remote(order.on(device), errand).future())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise UsageError(f"the Ray cluster at {address} failed: {error}") from error
    finally:
        ray.shutdown()
