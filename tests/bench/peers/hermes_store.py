"""The rows that call Hermes's store as a library, with no transport in between."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from hermes_state import SessionDB
from workload import (
    WRITERS,
    Figure,
    Message,
    Meter,
    Scenarios,
    Workload,
    disk_figure,
    expect,
    new_directory,
)

MESSAGES_EACH = 10


def store_session(store: SessionDB, session: str, messages: list[Message]) -> None:
    store.create_session(session, source="tui")
    store.replace_messages(session, messages)


def read(workload: Workload) -> list[Figure]:
    history, meter = workload.history(workload.size(10_000, 100)), Meter()
    with closing(SessionDB(db_path=new_directory() / "state.db")) as store:
        store_session(store, "long", history)
        store.get_messages_as_conversation("long")
        for _ in range(workload.size(9, 2)):
            with meter.timing():
                found = store.get_messages_as_conversation("long")
            expect(len(found) == len(history), f"{len(found)} messages were read")
    return [meter.latency("read")]


def append(workload: Workload) -> list[Figure]:
    """Threads that share one store, as the gateway's sessions do."""
    each, meter = workload.size(250, 5), Meter()
    with closing(SessionDB(db_path=new_directory() / "state.db")) as store:

        def write(number: int) -> None:
            for message in workload.history(each, number * each):
                store.append_message(f"s{number}", message["role"], message["content"])

        for batch in range(workload.size(3, 1)):
            numbers = range(batch * WRITERS, (batch + 1) * WRITERS)
            for number in numbers:
                store.create_session(f"s{number}", source="tui")
            with ThreadPoolExecutor(WRITERS) as threads, meter.timing():
                list(threads.map(write, numbers))
            counts = {len(store.get_messages(f"s{number}")) for number in numbers}
            expect(counts == {each}, "an append was lost")
    return [meter.rate("append", WRITERS * each)]


def fill(workload: Workload, sessions: int) -> Path:
    """A closed database with sessions of ten messages."""
    file = new_directory() / "state.db"
    with closing(SessionDB(db_path=file)) as store:
        # Nothing is timed on this connection.
        store._conn.execute("PRAGMA synchronous = OFF")
        for number in range(sessions):
            history = workload.history(MESSAGES_EACH, number * MESSAGES_EACH)
            store_session(store, f"s{number}", history)
    return file


def list_and_search(workload: Workload) -> list[Figure]:
    sessions = workload.size(10_000, 60)
    file = fill(workload, sessions)
    figures = [disk_figure("imported", file, sessions * MESSAGES_EACH)]
    texts = workload.messages[: sessions * MESSAGES_EACH]
    with closing(SessionDB(db_path=file)) as store:
        meter = Meter()
        for _ in range(workload.size(15, 2)):
            with meter.timing():
                page = store.list_sessions_rich(
                    limit=50, order_by_last_active=True, compact_rows=True
                )
            expect(len(page) == 50, f"{len(page)} sessions were listed")
        figures.append(meter.latency("list"))

        for row, word in [("search-common", workload.common), ("search-rare", workload.rare)]:
            matches, meter = sum(word in text.rstrip(".").split() for text in texts), Meter()
            for _ in range(workload.size(21, 2)):
                with meter.timing():
                    hits = store.search_messages(word, limit=20, sort="newest")
                expect(len(hits) == min(matches, 20), f"{len(hits)} hits of {matches} for {word}")
            figures.append(meter.latency(row))
    return figures


def disk(workload: Workload) -> list[Figure]:
    """The messages alone. Real turns would take minutes, and add a system prompt to each session."""
    sessions = workload.size(1_000, 4)
    return [disk_figure("disk", fill(workload, sessions), sessions * MESSAGES_EACH)]


SCENARIOS: Scenarios = {
    ("read",): read,
    ("append",): append,
    ("list", "search-common", "search-rare", "imported"): list_and_search,
    ("disk",): disk,
}
