"""What the peers' scenarios share: the corpus that Afterword was given, and how figures are made."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CONTEXT_WINDOW = 4_000_000
MESSAGE_BYTES = 200
WRITERS = 8

Message = dict[str, str]


@dataclass(frozen=True)
class Figure:
    row: str
    value: float
    cpu_ms: float | None = None


@dataclass(frozen=True)
class Workload:
    messages: list[str]
    common: str
    rare: str
    bench: Path
    quick: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @contextmanager
    def model(self, *flags: str) -> Iterator[str]:
        """Runs the model that Afterword was measured with, and gives its URL."""
        command = [str(self.bench), "model", *flags]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as model:
            assert model.stdout
            yield model.stdout.readline().decode().strip()

    def prompt(self, turn: int) -> str:
        return self.messages[turn * 2]

    def history(self, count: int, first: int = 0) -> list[Message]:
        return [
            {"role": "assistant" if place % 2 else "user", "content": text}
            for place, text in enumerate(self.messages[first : first + count])
        ]


# Each scenario, under the rows that it measures.
Scenarios = dict[tuple[str, ...], Callable[[Workload], list[Figure]]]


class Meter:
    """Repetitions of one operation: their median wall time and their mean CPU time."""

    def __init__(self, cpu_seconds: Callable[[], float] = time.process_time) -> None:
        self._cpu_seconds = cpu_seconds
        self._walls: list[float] = []
        self._cpu = 0.0

    @contextmanager
    def timing(self) -> Iterator[None]:
        with self.counting_cpu():
            start = time.perf_counter()
            yield
            self.record(time.perf_counter() - start)

    @contextmanager
    def counting_cpu(self) -> Iterator[None]:
        before = self._cpu_seconds()
        yield
        self._cpu += self._cpu_seconds() - before

    def record(self, seconds: float) -> None:
        self._walls.append(seconds)

    def latency(self, row: str) -> Figure:
        return Figure(row, statistics.median(self._walls) * 1e3, self._mean_cpu_ms())

    def rate(self, row: str, operations: int) -> Figure:
        """For repetitions that were each a batch of this many operations."""
        per_second = operations / statistics.median(self._walls)
        return Figure(row, per_second, self._mean_cpu_ms() / operations)

    def _mean_cpu_ms(self) -> float:
        return self._cpu * 1e3 / len(self._walls)


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RuntimeError(otherwise)


def new_directory() -> Path:
    return Path(tempfile.mkdtemp(dir=Path.cwd()))


def disk_figure(row: str, database: Path, messages: int) -> Figure:
    """Of a closed database, with any WAL that it left."""
    files = database.parent.glob(database.name + "*")
    return Figure(row, sum(file.stat().st_size for file in files) / messages)
