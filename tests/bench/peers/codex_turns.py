"""The rows for Codex, each as Afterword's scenario of that name has it."""

import time

from app_server import AppServer, installation, widen_window
from workload import Figure, Meter, Scenarios, Workload

# For what Codex still does after it has answered.
SETTLING_SECONDS = 2


def median(figures: list[Figure]) -> Figure:
    return sorted(figures, key=lambda figure: figure.value)[len(figures) // 2]


def start(workload: Workload) -> list[Figure]:
    """An untimed start makes the databases."""
    figures = []
    with installation(workload) as root:
        for turn in range(1 + workload.size(7, 1)):
            spawned = time.perf_counter()
            with AppServer(root) as codex:
                first_delta = codex.turn(codex.create([]), workload.prompt(turn))
                cpu_ms = codex.cpu_seconds() * 1e3
            figures.append(Figure("start", (first_delta - spawned) * 1e3, cpu_ms))
    return [median(figures[1:])]


def warm(workload: Workload, row: str, messages: int) -> list[Figure]:
    with installation(workload) as root, AppServer(root) as codex:
        history = workload.history(messages - 10)
        threads = [codex.create(history) for _ in range(workload.size(6, 1))]
        for thread in threads:
            codex.turn(thread, workload.prompt(0))
        time.sleep(SETTLING_SECONDS)
        meter = Meter(codex.cpu_seconds)
        with meter.counting_cpu():
            for thread in threads:
                for number in range(1, 10):
                    submitted = time.perf_counter()
                    codex.turn(thread, workload.prompt(number), messages - 8)
                    meter.record(time.perf_counter() - submitted)
    return [meter.latency(row)]


def populate(codex: AppServer, workload: Workload, count: int) -> list[str]:
    threads = [codex.create([]) for _ in range(count)]
    for number, thread in enumerate(threads):
        codex.turn(thread, workload.prompt(number))
    time.sleep(SETTLING_SECONDS)
    return threads


def memory(workload: Workload) -> list[Figure]:
    count = workload.size(100, 3)
    with installation(workload) as root, AppServer(root) as codex:
        populate(codex, workload, 5)
        rest = codex.proportional_bytes()
        populate(codex, workload, workload.size(27, 1))
        before = codex.proportional_bytes()
        populate(codex, workload, count)
        return [
            Figure("rest", rest),
            Figure("memory", (codex.proportional_bytes() - before) / count),
        ]


def throughput(workload: Workload) -> list[Figure]:
    count, turns = workload.size(16, 3), workload.size(5, 1)
    with installation(workload) as root, AppServer(root) as codex:
        meter = Meter(codex.cpu_seconds)
        for _ in range(workload.size(3, 1)):
            left = dict.fromkeys(populate(codex, workload, count), turns)
            with meter.timing():
                for thread in left:
                    codex.submit(thread, workload.prompt(0))
                for number in range(count * turns):
                    thread, _first_delta = codex.await_end()
                    left[thread] -= 1
                    if left[thread]:
                        codex.submit(thread, workload.prompt(number))
    return [meter.rate("throughput", count * turns)]


def resume(workload: Workload) -> list[Figure]:
    messages, figures = workload.size(10_000, 100), []
    with installation(workload) as root:
        widen_window(root)
        with AppServer(root) as codex:
            thread = codex.create(workload.history(messages - 2))
            codex.turn(thread, workload.prompt(0))
        for number in range(workload.size(5, 1)):
            with AppServer(root) as codex:
                began = time.perf_counter()
                codex.call("thread/resume", threadId=thread, excludeTurns=True)
                first_delta = codex.turn(thread, workload.prompt(number), messages)
            figures.append(Figure("resume", (first_delta - began) * 1e3))
    return [median(figures)]


def command(workload: Workload) -> list[Figure]:
    figures = []
    with installation(workload, "--commanding") as root, AppServer(root) as codex:
        thread = codex.create([])
        for number in range(1 + workload.size(21, 1)):
            submitted = time.perf_counter()
            codex.turn(thread, workload.prompt(number))
            figures.append(Figure("command", (time.perf_counter() - submitted) * 1e3))
    return [median(figures[1:])]


SCENARIOS: Scenarios = {
    ("start",): start,
    ("turn-20",): lambda workload: warm(workload, "turn-20", 20),
    ("turn-2000",): lambda workload: warm(workload, "turn-2000", workload.size(2_000, 40)),
    ("throughput",): throughput,
    ("rest", "memory"): memory,
    ("resume",): resume,
    ("command",): command,
}
