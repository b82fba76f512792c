from harness.portable.ops.enums import ActivationType as ActivationType
from harness.portable.ops.enums import QuantType as QuantType
