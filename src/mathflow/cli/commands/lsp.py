"""`mathflow lsp`."""

from argparse import Namespace

from mathflow.cli import status
from mathflow.lsp.server import serve


def execute(options: Namespace) -> int:
    # The protocol asks for status 1 from a server that was not shut down in order.
    return status.CLEAN if serve() else status.ERRORS
