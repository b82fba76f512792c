import importlib.util


def is_flydsl_available() -> bool:
    return importlib.util.find_spec("flydsl") is not None
