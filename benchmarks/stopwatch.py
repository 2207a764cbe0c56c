"""Where a training loop's time goes. Peers use it too, so it needs only the standard library."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any


class Stopwatch:
    def __init__(self, wait: Callable[[Any], Any] = lambda result: result) -> None:
        """`wait` blocks until a call's result is ready."""
        self._wait = wait
        self.restart()

    def restart(self) -> None:
        self._spent: dict[str, float] = defaultdict(float)
        self._began = self._ended = time.monotonic()

    def timed(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def waited_for(*arguments: Any, **options: Any) -> Any:
            started = time.monotonic()
            result = self._wait(call(*arguments, **options))
            self._ended = time.monotonic()
            self._spent[name] += self._ended - started
            return result

        return waited_for

    def share(self, name: str) -> float:
        """Of the time until the last timed call ended."""
        return self._spent[name] / (self._ended - self._began)
