"""The errors that streamad raises on purpose."""


class StreamadError(Exception):
    """Something that the user can put right. The message names the cause, in one line."""


class UnavailableError(StreamadError):
    """A sink or the store is away for now. It keeps what it was given and is tried again."""
