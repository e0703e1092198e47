"""A bounded queue between threads that can be closed."""

import threading
from collections import deque
from collections.abc import Callable, Iterator


class Channel[T]:
    """Iterating yields each item, then stops or raises the error that the channel was closed with.

    When it is full, a `lossy` channel drops its oldest item and any other blocks the sender.
    `on_change` is called, outside the lock, whenever an item is added or removed or it closes.
    """

    def __init__(
        self, capacity: int, *, lossy: bool = False, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self.lossy = lossy
        self.dropped = 0
        self.closed = False
        self.error: BaseException | None = None
        self._capacity = capacity
        self._items: deque[T] = deque()
        self._changed = threading.Condition()
        self._on_change = on_change

    def __len__(self) -> int:
        return len(self._items)

    @property
    def full(self) -> bool:
        return len(self._items) >= self._capacity

    def put(self, item: T) -> bool:
        """Add an item. Returns False if the channel is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self.lossy or self.closed or not self.full)
            if self.closed:
                return False
            if self.full:
                self._items.popleft()
                self.dropped += 1
            self._items.append(item)
            self._changed.notify_all()
        self._on_change()
        return True

    def get(self) -> T | None:
        """Wait for the next item. Returns None once the channel is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self.closed)
            if not self._items:
                if self.error:
                    raise self.error
                return None
            item = self._items.popleft()
            self._changed.notify_all()
        self._on_change()
        return item

    def close(self, error: BaseException | None = None, *, discard: bool = False) -> None:
        """Accept no more items. Those already queued can still be read, unless `discard`."""
        with self._changed:
            if not self.closed:
                self.closed, self.error = True, error
            if discard:
                self._items.clear()
            self._changed.notify_all()
        self._on_change()

    def __iter__(self) -> Iterator[T]:
        while (item := self.get()) is not None:
            yield item
