"""A replaceable process for GPU work: one illegal address ruins a CUDA context for good."""

import atexit
import contextlib
import json
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from labkernels.errors import ArgumentValueError, KernelFault, WorkerDied
from labkernels.gpu import channel, faults

Result = TypeVar("Result")

DEFAULT_DEADLINE_SECONDS = 60.0
_BOOT = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from labkernels.gpu.serve import main; main()"


class Worker:
    """Starts on first use, and again after a fault, a deadline or an interrupt."""

    def __init__(self, deadline: float | None = None) -> None:
        self._deadline = deadline
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def run(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call `function(*args)` there, print what it printed, and return or raise what it did."""
        request = channel.encode((function, args))
        deadline = self._deadline or _deadline()
        with self._turn:
            try:
                reply = self._exchange(request, deadline)
            except BaseException:
                self.stop()
                raise
            result, error, printed = channel.decode(reply)
            if isinstance(error, KernelFault | faults.CudaFailure):
                self.stop()
        if printed:
            print(printed, end="")
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with contextlib.suppress(OSError):
                    pipe.close()

    def _exchange(self, request: channel.Parts, deadline: float) -> channel.Parts:
        # The worker must import what the caller can, so a changed path needs a new one.
        command = [sys.executable, "-X", "utf8", "-c", _BOOT, json.dumps(list(map(os.path.abspath, sys.path)))]
        if self._process is None or self._process.poll() is not None or self._process.args != command:
            self.stop()
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=1 << 20)
        process = self._process
        # A thread does the blocking, as Windows can neither time out nor interrupt a pipe.
        replies: queue.SimpleQueue[channel.Parts | None] = queue.SimpleQueue()
        threading.Thread(target=_talk, args=(process, request, replies), daemon=True).start()
        give_up = time.monotonic() + deadline
        while time.monotonic() < give_up:
            with contextlib.suppress(queue.Empty):
                if reply := replies.get(timeout=0.1):
                    return reply
                process.kill()
                raise WorkerDied(f"The GPU worker stopped (exit status {process.wait()}). {faults.RECOVERED}")
        raise KernelFault(
            f"The GPU work did not finish within {deadline:g} s: look for a loop that never ends. "
            f"{faults.RECOVERED} LABKERNELS_DEADLINE sets the limit, in seconds.",
            "timeout",
        )


def _talk(
    process: subprocess.Popen[bytes], request: channel.Parts, replies: queue.SimpleQueue[channel.Parts | None]
) -> None:
    assert process.stdin
    try:
        channel.send(process.stdin, request)
        replies.put(channel.receive(process.stdout))
    except (EOFError, OSError, ValueError, MemoryError, pickle.UnpicklingError):
        replies.put(None)


def _deadline() -> float:
    setting = os.environ.get("LABKERNELS_DEADLINE") or DEFAULT_DEADLINE_SECONDS
    with contextlib.suppress(ValueError):
        if float(setting) > 0:
            return float(setting)
    raise ArgumentValueError(f"LABKERNELS_DEADLINE is a number of seconds above zero, not {setting!r}.")


_shared = Worker()
run = _shared.run
stop = _shared.stop
