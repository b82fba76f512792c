"""The sandbox made of Linux namespaces."""


def become_init() -> None:
    raise OSError("not available")
