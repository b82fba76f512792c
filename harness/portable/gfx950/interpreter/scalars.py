"""The IR's element types, and how numpy holds and computes with them."""

from dataclasses import dataclass

import numpy as np
import torch


@dataclass(frozen=True)
class Scalar:
    """Integers have no sign in the IR and are held signed. Floats that numpy lacks are held as their bits."""

    storage: np.dtype
    narrow: torch.dtype | None = None

    @property
    def is_float(self) -> bool:
        return self.narrow is not None or self.storage.kind == "f"

    def number(self, held: np.ndarray) -> np.ndarray:
        """The value as a float or a signed integer."""
        if self.narrow is not None:
            return torch.from_numpy(np.array(held)).view(self.narrow).float().numpy()
        return -held.view(np.int8) if self.storage.kind == "b" else held

    def unsigned(self, held: np.ndarray) -> np.ndarray:
        return held.view(f"u{self.storage.itemsize}")

    def hold(self, number: np.ndarray) -> np.ndarray:
        """Floats round to nearest even, and 8-bit ones saturate as on gfx950. Integers wrap."""
        if self.narrow is not None:
            values = torch.from_numpy(np.array(number, np.float32, order="C"))
            if self.storage.itemsize == 1:
                largest = torch.finfo(self.narrow).max
                values.clamp_(-largest, largest)
            return values.to(self.narrow).view(torch.int8).numpy().view(self.storage)
        if self.storage.kind == "b" and number.dtype.kind != "b":
            number = number & 1
        return number.astype(self.storage, copy=False)


ADDRESS = Scalar(np.dtype(np.int64))
SCALARS = {
    "i1": Scalar(np.dtype(bool)),
    "i8": Scalar(np.dtype(np.int8)),
    "i16": Scalar(np.dtype(np.int16)),
    "i32": Scalar(np.dtype(np.int32)),
    "i64": ADDRESS,
    "f32": Scalar(np.dtype(np.float32)),
    "f64": Scalar(np.dtype(np.float64)),
    "f16": Scalar(np.dtype(np.int16), torch.float16),
    "bf16": Scalar(np.dtype(np.int16), torch.bfloat16),
    "f8E4M3FN": Scalar(np.dtype(np.int8), torch.float8_e4m3fn),
    "f8E5M2": Scalar(np.dtype(np.int8), torch.float8_e5m2),
    "f8E4M3FNUZ": Scalar(np.dtype(np.int8), torch.float8_e4m3fnuz),
    "f8E5M2FNUZ": Scalar(np.dtype(np.int8), torch.float8_e5m2fnuz),
}
