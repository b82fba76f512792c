"""aiter's two enums. As in C++, a member converts to an int but does not equal one."""

import enum


class _Scoped(enum.Enum):
    def __index__(self) -> int:
        return self.value


class ActivationType(_Scoped):
    No = -1
    Silu = 0
    Gelu = 1
    Swiglu = 2


class QuantType(_Scoped):
    No = 0
    per_Tensor = 1
    per_Token = 2
    per_1x32 = 3
    per_1x128 = 4
    per_128x128 = 5
