"""The rows that go through Hermes's gateway, as a frontend's requests do."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from gateway import Gateway, installation
from hermes_state import SessionDB
from hermes_store import store_session
from workload import Figure, Meter, Scenarios, Workload, expect


def start(workload: Workload) -> list[Figure]:
    """From the spawn to a new session's first delta. An untimed start makes the database."""
    figures = []
    with installation(workload) as root:
        for turn in range(1 + workload.size(3, 1)):
            spawned = time.perf_counter()
            with Gateway(root) as gateway:
                first_delta = gateway.turn(gateway.create(), workload.prompt(turn)).first_delta
                cpu_ms = gateway.cpu_seconds() * 1e3
            figures.append(Figure("start", (first_delta - spawned) * 1e3, cpu_ms))
    timed = sorted(figures[1:], key=lambda figure: figure.value)
    return [timed[len(timed) // 2]]


def database(root: Path) -> closing[SessionDB]:
    return closing(SessionDB(db_path=root / "hermes" / "state.db"))


@contextmanager
def live_sessions(
    workload: Workload, sessions: int, messages: int
) -> Iterator[tuple[Gateway, list[str], Path]]:
    """Sessions whose last two messages come from a real turn. They are stored as `s0` and so on."""
    with installation(workload) as root:
        with database(root) as store:
            for number in range(sessions):
                store_session(store, f"s{number}", workload.history(messages - 2))
        with Gateway(root) as gateway:
            live = [gateway.resume(f"s{number}", messages - 2) for number in range(sessions)]
            for session in live:
                gateway.turn(session, workload.prompt(0))
            gateway.await_quiet()
            yield gateway, live, root


def warm(workload: Workload, row: str, messages: int) -> list[Figure]:
    """Nine turns in each session, whose history runs from 8 below `messages` to 8 above."""
    with live_sessions(workload, workload.size(2, 1), messages - 8) as (gateway, sessions, _):
        meter = Meter(gateway.cpu_seconds)
        with meter.counting_cpu():
            for session in sessions:
                for number in range(1, 10):
                    turn = gateway.turn(session, workload.prompt(number))
                    meter.record(turn.completed - turn.submitted)
    return [meter.latency(row)]


def crowd(workload: Workload) -> list[Figure]:
    """What each session after the second adds in memory, and then the turns a second of all."""
    count, turns = workload.size(16, 3), workload.size(5, 1)
    with installation(workload) as root, Gateway(root) as gateway:
        sessions: list[str] = []

        def bytes_with(wanted: int) -> int:
            while len(sessions) < wanted:
                sessions.append(gateway.create())
                gateway.turn(sessions[-1], workload.prompt(len(sessions)))
            gateway.await_quiet()
            return gateway.proportional_bytes()

        def talk(session: str) -> None:
            for number in range(turns):
                gateway.turn(session, workload.prompt(number))

        before = bytes_with(2)
        memory = Figure("memory", (bytes_with(count) - before) / (count - 2))
        meter = Meter(gateway.cpu_seconds)
        with ThreadPoolExecutor(count) as threads:
            for _ in range(workload.size(3, 1)):
                with meter.timing():
                    list(threads.map(talk, sessions))
    return [memory, meter.rate("throughput", count * turns)]


def rewind(workload: Workload) -> list[Figure]:
    """Edits the last prompt. Then undoes turn after turn, since Hermes has no redo."""
    messages, undos = workload.size(10_000, 100), workload.size(9, 2)
    with live_sessions(workload, 1, messages) as (gateway, [session], root):
        edit, undo = Meter(gateway.cpu_seconds), Meter(gateway.cpu_seconds)
        last_turn = messages // 2 - 1
        for number in range(workload.size(3, 1)):
            with edit.counting_cpu():
                prompt = workload.prompt(number + 1)
                turn = gateway.turn(session, prompt, truncate_before_user_ordinal=last_turn)
            edit.record(turn.first_delta - turn.submitted)
        for _ in range(undos):
            with undo.timing():
                gateway.call("command.dispatch", session_id=session, name="undo", arg="")
        with database(root) as store:
            left = len(store.get_messages_as_conversation("s0"))
    expect(left == messages - 2 * undos, f"the session was left with {left} messages")
    return [edit.latency("edit"), undo.latency("undo")]


SCENARIOS: Scenarios = {
    ("start",): start,
    ("turn-20",): lambda workload: warm(workload, "turn-20", 20),
    ("turn-2000",): lambda workload: warm(workload, "turn-2000", workload.size(2_000, 40)),
    ("throughput", "memory"): crowd,
    ("undo", "edit"): rewind,
}
