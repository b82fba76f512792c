"""The one error that is the user's to fix."""


class UsageError(Exception):
    """Bad arguments or an unreadable file. The message names the cause; the command line exits 2."""
