"""Running the product as a separate process, and measuring it from outside. Linux only."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stream_hoi import Client

COMMAND = [sys.executable, "-m", "stream_hoi"]
_ADDRESSES = re.compile(r"(?=.*Listening on (\S+))(?=.*The page is at (\S+))", re.DOTALL)


@dataclass(frozen=True)
class Server:
    client: Client
    pid: int
    address: str
    page: str


def megabytes(pid: int) -> float:
    """A process's resident memory."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def serving(*arguments: object) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile("w") as log:
        process = subprocess.Popen(
            [*COMMAND, "serve", "--port=0", *map(str, arguments)], stderr=log
        )
        try:
            while not (found := _ADDRESSES.match(said := Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(said)
                time.sleep(0.1)
            with Client(found[1]) as client:
                yield Server(client, process.pid, *found.groups())
        finally:
            process.terminate()
            process.wait()


def command(*arguments: object, **variables: str) -> tuple[float, float]:
    """The seconds that a command takes, and its peak memory in MB."""
    began, environment = time.perf_counter(), os.environ | variables
    timed = [sys.executable, "-c", _PEAK, *COMMAND, *map(str, arguments)]
    done = subprocess.run(timed, env=environment, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - began, int(done.stdout) * 1024 / 1e6


# A child's peak starts from its parent's size, so a small parent is put in between.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def drained[T](results: Iterable[T]) -> tuple[list[T], float]:
    """All the results, and the seconds for each."""
    began = time.perf_counter()
    every = list(results)
    return every, (time.perf_counter() - began) / len(every)


def show(unit: str, columns: dict[str, dict[str, float]]) -> None:
    print(f"| {unit} for |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name in next(iter(columns.values())):
        print(f"| {name} |", " | ".join(f"{column[name]:,.0f}" for column in columns.values()), "|")
    print(flush=True)
