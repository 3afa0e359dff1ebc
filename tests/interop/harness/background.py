"""An event loop on its own thread, so that plain tests can drive asyncio servers."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from harness.processes import PATIENCE_SECONDS

T = TypeVar("T")
_LOOP = asyncio.new_event_loop()
threading.Thread(target=_LOOP.run_forever, daemon=True).start()


def call(coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, _LOOP).result(PATIENCE_SECONDS)
