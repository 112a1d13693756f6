"""How a command ends."""

CLEAN = 0
ERRORS = 1
BAD_INPUT = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class Failure(Exception):
    """The command cannot go on. The message is for the user."""

    def __init__(self, message: str, status: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.status = status
