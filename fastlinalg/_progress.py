"""Reports from long calls."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Callback = Callable[[int, int], object]
T = TypeVar("T")

TOTAL = 1000
_STEP_SECONDS = 0.05  # as often as the compiled loops report


class _Listener:
    """A callback, and the share of a call that the running loop stands for."""

    def __init__(self, callback: Callback) -> None:
        self.callback = callback
        self.start, self.length = 0.0, 1.0
        self.done = -1  # as last reported for this call


_listener: ContextVar[_Listener | None] = ContextVar("fastlinalg.progress", default=None)


def report(fraction: float) -> None:
    """Say how much of the running loop is done."""
    if (listener := _listener.get()) is None:
        return
    finished = fraction == 1 and listener.length == 1
    done = int(TOTAL * (listener.start + fraction * listener.length))
    if listener.length < 1:  # one item can run several loops
        done = max(done, listener.done)
    done = TOTAL if finished else min(done, TOTAL - 1)
    listener.done = -1 if finished else done
    token = _listener.set(None)  # the callback may itself call the library
    try:
        listener.callback(done, TOTAL)
    finally:
        _listener.reset(token)


def steps(items: Iterable[T], count: int) -> Iterable[T]:
    """Report the loops that run for each of `count` items as equal shares of one call.

    Python serves Ctrl-C between the items, which a compiled loop over a list would not.
    """
    if count < 2:
        return items
    listener = _listener.get()
    return (item for item in items) if listener is None else _shares(listener, items, count)


def _shares(listener: _Listener, items: Iterable[T], count: int) -> Iterator[T]:
    start, length, last = listener.start, listener.length, time.monotonic()
    if length == 1:
        listener.done = -1  # the last call may have been stopped midway
    try:
        for number, item in enumerate(items):
            listener.start, listener.length = start + length * number / count, length / count
            if time.monotonic() - last > _STEP_SECONDS:
                report(0)
                last = time.monotonic()
            yield item
    finally:
        listener.start, listener.length = start, length
    if listener.done >= 0:
        report(1)


class _Bars(ExitStack):
    """A callback that shows a bar for each long call."""

    def __init__(self) -> None:
        super().__init__()
        try:
            from tqdm.auto import tqdm
        except ImportError as error:
            raise ImportError(
                "progress() without a callback needs tqdm; install it with `pip install tqdm`"
            ) from error
        self._tqdm = tqdm
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        if self._bar is None:
            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            self._bar = self.enter_context(self._tqdm(total=total, bar_format=layout))
        self._bar.update(done - self._bar.n)
        if done == total:
            self.close()
            self._bar = None


@contextmanager
def progress(callback: Callback | None = None) -> Iterator[None]:
    """Report on the long calls that this thread makes inside a ``with`` block.

    Parameters
    ----------
    callback : callable, optional
        Called as ``callback(done, total)`` with two integers, from the calling thread, about every
        50 ms, and last with ``done == total``. An exception from it stops the call and propagates.
        By default each long call shows a bar, which needs tqdm.

    Notes
    -----
    Calls shorter than 50 ms report nothing. Nor do those that cannot be interrupted: updates in
    place, a single LAPACK call, and what SciPy or NumPy computes. A call with a long preparatory
    pass, such as a conversion of its input, counts up once for each pass.

    Examples
    --------
    >>> import fastlinalg
    >>> from fastlinalg.spatial.distance import pdist
    >>> with fastlinalg.progress(lambda done, total: print(f"{done / total:.0%}")):
    ...     pdist([[0, 0], [3, 4]])
    array([5.])
    """
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (done, total) or None; got {callback!r}")
    with ExitStack() as stack:
        callback = stack.enter_context(_Bars()) if callback is None else callback
        stack.callback(_listener.reset, _listener.set(_Listener(callback)))
        yield
