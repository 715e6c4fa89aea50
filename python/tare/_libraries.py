"""Results go back in the library that the inputs came from, from its own stream-ordered allocator."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from tare import _dlpack, _options
from tare._dtypes import ADDED_FLOATS, NAMES, DType
from tare._host import Array
from tare._info import Shape


def stream_handle(stream: Any) -> int:
    """Takes a stream of PyTorch's or CuPy's, an object with __cuda_stream__, or a CUstream as an integer."""
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        stream = (protocol() if callable(protocol) else protocol)[1]
    else:
        stream = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    handle = _options.integer(stream, "stream", bits=64)
    return 0 if handle == _dlpack.LEGACY_STREAM else handle


class Library(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def current_stream(self, gpu: int) -> int: ...

    @abstractmethod
    def using_gpu(self, gpu: int) -> AbstractContextManager[object]: ...

    @abstractmethod
    def using_stream(self, gpu: int, stream: int) -> AbstractContextManager[object]: ...

    @abstractmethod
    def empty(self, shape: Shape, dtype: DType, gpu: int) -> Any: ...

    @abstractmethod
    def dense_copy(self, tensor: Any) -> Any: ...

    @abstractmethod
    def address(self, tensor: Any) -> int: ...

    def working_on(self, gpu: int, stream: int) -> AbstractContextManager[object]:
        return nullcontext() if stream == self.current_stream(gpu) else self.using_stream(gpu, stream)


class Torch(Library):
    def current_stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)

    def using_gpu(self, gpu: int) -> AbstractContextManager[object]:
        scope: AbstractContextManager[object] = self.module.cuda.device(gpu)
        return scope

    @contextmanager
    def using_stream(self, gpu: int, stream: int) -> Iterator[None]:
        cuda = self.module.cuda
        with cuda.stream(cuda.ExternalStream(stream, gpu) if stream else cuda.default_stream(gpu)):
            yield

    def empty(self, shape: Shape, dtype: DType, gpu: int) -> Any:
        return self.module.empty(shape, dtype=getattr(self.module, NAMES[dtype]), device=f"cuda:{gpu}")

    def dense_copy(self, tensor: Any) -> Any:
        return tensor.clone(memory_format=self.module.contiguous_format)

    def address(self, tensor: Any) -> int:
        return int(tensor.data_ptr())

    def from_numpy(self, array: Array) -> Any:
        if array.dtype in ADDED_FLOATS:
            bits = self.module.from_numpy(array.view(np.dtype(f"i{array.itemsize}")))
            return bits.view(getattr(self.module, NAMES[array.dtype]))
        return self.module.from_numpy(array)


class _Stream:
    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class CuPy(Library):
    def current_stream(self, gpu: int) -> int:
        return stream_handle(self.module.cuda.get_current_stream(gpu).ptr)

    def using_gpu(self, gpu: int) -> AbstractContextManager[object]:
        scope: AbstractContextManager[object] = self.module.cuda.Device(gpu)
        return scope

    @contextmanager
    def using_stream(self, gpu: int, stream: int) -> Iterator[None]:
        cuda = self.module.cuda
        if not stream:
            chosen = cuda.Stream.null
        elif hasattr(cuda.Stream, "from_external"):  # from version 14
            chosen = cuda.Stream.from_external(_Stream(stream))
        else:
            chosen = cuda.ExternalStream(stream, gpu)
        with chosen:
            yield

    def empty(self, shape: Shape, dtype: DType, gpu: int) -> Any:
        return self.module.empty(shape, dtype)

    def dense_copy(self, tensor: Any) -> Any:
        return tensor.copy(order="C")

    def address(self, tensor: Any) -> int:
        return int(tensor.data.ptr)


def library_of(tensors: Iterable[Any]) -> Library | None:
    """That of the first tensor that has one. Tare imports neither."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    # Another thread may be half way through an import.
    torch_tensor, cupy_array = getattr(torch, "Tensor", ()), getattr(cupy, "ndarray", ())
    for tensor in tensors:
        if isinstance(tensor, torch_tensor):
            return Torch(torch)
        if isinstance(tensor, cupy_array):
            return CuPy(cupy)
    return None
