"""The few CUDA driver calls that torch does not offer."""

import ctypes
import functools
import weakref
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import torch

GRANULE = 2**21
_PINNED = _ON_DEVICE = _FILE_DESCRIPTOR = _ACCESS_POLICY_WINDOW = 1
_READ, _READ_WRITE = 1, 3
_OUT_OF_MEMORY = 2


class DriverError(RuntimeError):
    pass


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if code := getattr(_library(), name)(*arguments):
        raise (torch.OutOfMemoryError if code == _OUT_OF_MEMORY else DriverError)(f"{name} gave CUDA error {code}")


def allocate(size: int) -> int:
    """A descriptor for new device memory. Unlike a torch IPC handle, it exposes nothing else of this process."""
    properties = (c_int * 8)(_PINNED, _FILE_DESCRIPTOR, _ON_DEVICE, torch.cuda.current_device())
    handle, descriptor = c_uint64(), c_int()
    _call("cuMemCreate", byref(handle), c_size_t(size), properties, c_uint64(0))
    try:
        _call("cuMemExportToShareableHandle", byref(descriptor), handle, _FILE_DESCRIPTOR, c_uint64(0))
    finally:
        _call("cuMemRelease", handle)
    return descriptor.value


class Mapping:
    """The memory behind a descriptor, in a form that `torch.as_tensor` takes."""

    def __init__(self, descriptor: int, size: int, *, writable: bool) -> None:
        handle, address, length = c_uint64(), c_uint64(), c_size_t(size)
        _call("cuMemImportFromShareableHandle", byref(handle), c_void_p(descriptor), _FILE_DESCRIPTOR)
        _call("cuMemAddressReserve", byref(address), length, c_size_t(0), c_uint64(0), c_uint64(0))
        _call("cuMemMap", address, length, c_size_t(0), handle, c_uint64(0))
        _call("cuMemRelease", handle)
        weakref.finalize(self, _unmap, torch.cuda.current_device(), address, length).atexit = False
        access = (c_int * 3)(_ON_DEVICE, torch.cuda.current_device(), _READ_WRITE if writable else _READ)
        _call("cuMemSetAccess", address, length, access, c_size_t(1))
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address.value, False),
            "version": 3,
        }


def _unmap(device: int, address: c_uint64, length: c_size_t) -> None:
    torch.cuda.synchronize(device)
    _call("cuMemUnmap", address, length)
    _call("cuMemAddressFree", address, length)


def unpin_cache() -> None:
    """Undo any request to keep lines in L2, which would let them outlive the flush. Older cards refuse, harmlessly."""
    _library().cuStreamSetAttribute(c_void_p(0), _ACCESS_POLICY_WINDOW, (c_uint64 * 8)())
    _library().cuCtxResetPersistingL2Cache()
