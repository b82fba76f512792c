from pathlib import Path

AITER_TRITON_OPS_PATH = str(Path(__file__).parents[1])
AITER_TRITON_CONFIGS_PATH = f"{AITER_TRITON_OPS_PATH}/configs"
