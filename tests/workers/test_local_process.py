"""A worker's process on this machine."""

import os
import sys
import threading
import time

from ortbench_native.workers.local_process import ThreadedProcess

SERVE = "from ortbench_native import _core; _core.serve(_core.SteppedWorker().handle)"


def test_a_closed_workers_late_reader_takes_nothing_from_the_next_worker(monkeypatch):
    """The system gives the next worker's pipe the number that the closed one's had."""
    read, may_read, waiting = os.read, threading.Event(), threading.Semaphore(0)

    def late_read(descriptor, size):
        if threading.current_thread() is not threading.main_thread():
            waiting.release()
            may_read.wait()
            if threading.current_thread() not in first_threads:
                time.sleep(0.5)
        return read(descriptor, size)

    monkeypatch.setattr(os, "read", late_read)
    first = ThreadedProcess([sys.executable, "-c", SERVE])
    first_threads = threading.enumerate()
    waiting.acquire()
    first.close()
    second = ThreadedProcess([sys.executable, "-c", SERVE])
    try:
        may_read.set()
        second.send({"op": "memory"})
        assert second.receive("reporting its memory", 20).integer("resident_bytes") > 0
    finally:
        second.close()
