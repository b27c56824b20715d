"""One pool of threads for the kernels, and a parallel sum in a fixed order."""

import operator
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import Context, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from fastpca.backends.blas import blas_threads


class _ThreadPool:
    """Daemon threads, started on demand, that run each task in the context of its submitter.

    `ThreadPoolExecutor` refuses tasks once the main thread has returned, although other threads
    may still be fitting models.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._idle_threads = threading.Semaphore(0)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run ``function(*arguments)``, on the calling thread if no other can be started."""
        future: Future[Any] = Future()
        task = partial(copy_context().run, function, *arguments)
        if self._reserve_thread():
            self._tasks.put((future, task))
        else:
            future.set_result(task())
        return future

    def _reserve_thread(self) -> bool:
        if sys.is_finalizing():
            return False
        if self._idle_threads.acquire(blocking=False):
            return True
        thread = threading.Thread(target=self._run_worker, name="fastpca", daemon=True)
        try:
            Context().run(thread.start)  # a thread may inherit its creator's context for good
        except RuntimeError:
            return False
        return True

    def _run_worker(self) -> None:
        while True:
            self._run_task(*self._tasks.get())

    def _run_task(self, future: Future[Any], task: Callable[[], Any]) -> None:
        try:
            complete = partial(future.set_result, task())
        except BaseException as error:
            complete = partial(future.set_exception, error)
        self._idle_threads.release()  # first, so that the submitter's next task reuses this thread
        complete()


pool = _ThreadPool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.reset)  # a child has none of the threads


def sum_in_parallel(
    work: Callable[[slice], Any],
    parts: Sequence[slice],
    threads: int,
    report: Callable[[slice], None],
) -> Any:
    """Add up ``work(part)`` in the order of the parts, whichever thread takes each.

    Cores differ in speed, so each thread takes the next part when it is free. The caller is
    one of them, so Ctrl-C arrives between two parts. Work that returns None is only run.
    """
    waiting, finished = list(enumerate(parts))[::-1], dict[int, Any]()
    lock, total, added = threading.Lock(), None, 0

    def run() -> None:
        nonlocal total, added
        try:
            while True:
                with lock:
                    if not waiting:
                        return
                    index, part = waiting.pop()
                term = work(part)
                with lock:
                    finished[index] = term
                    report(part)
                    while added in finished:
                        term, added = finished.pop(added), added + 1
                        total = term if total is None else operator.iadd(total, term)
                del term
        finally:
            with lock:
                waiting.clear()  # after an error, the others stop too

    def run_on_worker() -> None:
        with blas_threads(1):  # some libraries have a limit for each thread
            run()

    if threads <= 1:
        run()
        return total
    with blas_threads(1):
        others = [pool.submit(run_on_worker) for _ in range(threads - 1)]
        try:
            run()
        finally:
            wait(others)
    for other in others:
        other.result()
    return total
