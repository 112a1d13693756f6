"""The thread that checks, so that the event loop is free to read the edit that cancels a check."""

from __future__ import annotations

import asyncio
import gc
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from mathflow.check.workspace import Cancelled
from mathflow.lsp.checked import Checked
from mathflow.lsp.documents import Document
from mathflow.lsp.session import Session

_T = TypeVar("_T")

# The checker recurses deeply on long sums, and some systems give a thread only a small stack.
_STACK_BYTES = 128 * 2**20
# Reading one message takes the interpreter's lock a dozen times. By default each wait is 5 ms.
_SWITCH_SECONDS = 0.0005


class Worker:
    """Runs a session's methods in the order of the messages, and checks whenever it is free."""

    def __init__(self, session: Session, on_fault: Callable[[BaseException], None]) -> None:
        self.session, self._on_fault = session, on_fault
        threading.stack_size(_STACK_BYTES)
        sys.setswitchinterval(_SWITCH_SECONDS)
        # What has been imported stays, so collections need not look at it.
        gc.freeze()
        self._thread = ThreadPoolExecutor(max_workers=1)
        # Counts the changes so far. Work that began before the last one is given up.
        self._changes = 0

    def change(self, apply: Callable[[], None]) -> None:
        """Make a change to the session, and check what it concerns."""
        self._changes += 1
        self._submit(apply)
        self._check_after(self._changes)

    async def answer(
        self, document: Document, make: Callable[[Checked], _T], is_wanted: Callable[[], bool]
    ) -> _T:
        """Make an answer from a document's analysis. It is cancelled once it is not wanted."""
        withdrawn = threading.Event()

        def cancelled() -> bool:
            return withdrawn.is_set() or not is_wanted()

        def run() -> _T:
            if cancelled():
                raise Cancelled
            return make(self.session.checked(document, cancelled))

        try:
            answer = await asyncio.wrap_future(self._thread.submit(run))
        except Cancelled:
            raise asyncio.CancelledError from None
        finally:
            withdrawn.set()
        # Edits that were worked out for an older text would land in the wrong places.
        if not is_wanted():
            raise asyncio.CancelledError
        return answer

    def stop(self) -> None:
        self._changes += 1
        self._thread.shutdown(cancel_futures=True)

    def _check_after(self, change: int) -> None:
        """Check one document at a time, so that a request need not wait for them all."""

        def cancelled() -> bool:
            return self._changes != change

        def step() -> None:
            with suppress(Cancelled):
                if not cancelled() and self.session.check_next(cancelled) and not cancelled():
                    self._check_after(change)

        self._submit(step)

    def _submit(self, job: Callable[[], None]) -> None:
        self._thread.submit(job).add_done_callback(self._report)

    def _report(self, done: Future[None]) -> None:
        if not done.cancelled() and (fault := done.exception()):
            self._on_fault(fault)
