"""The store rows for openai-agents' SQLiteSession, a library that has no list, search or events."""

import asyncio
from contextlib import closing

from agents import SQLiteSession
from workload import WRITERS, Figure, Meter, Scenarios, Workload, disk_figure, expect, new_directory


async def read(workload: Workload) -> list[Figure]:
    history, meter = workload.history(workload.size(10_000, 100)), Meter()
    with closing(SQLiteSession("long", new_directory() / "sessions.db")) as session:
        await session.add_items(history)
        await session.get_items()
        for _ in range(workload.size(21, 2)):
            with meter.timing():
                found = await session.get_items()
            expect(found == history, "the history was read wrongly")
    return [meter.latency("read")]


async def append(workload: Workload) -> list[Figure]:
    each, meter = workload.size(250, 5), Meter()
    file = new_directory() / "sessions.db"

    async def write(number: int, session: SQLiteSession) -> None:
        for message in workload.history(each, number * each):
            await session.add_items([message])

    for batch in range(workload.size(3, 1)):
        numbers = range(batch * WRITERS, (batch + 1) * WRITERS)
        sessions = [SQLiteSession(f"s{number}", file) for number in numbers]
        with meter.timing():
            await asyncio.gather(*map(write, numbers, sessions))
        for session in sessions:
            expect(len(await session.get_items()) == each, "an append was lost")
            session.close()
    return [meter.rate("append", WRITERS * each)]


async def disk(workload: Workload) -> list[Figure]:
    sessions, each = workload.size(1_000, 4), 10
    file = new_directory() / "sessions.db"
    for number in range(sessions):
        with closing(SQLiteSession(f"s{number}", file)) as session:
            await session.add_items(workload.history(each, number * each))
    return [disk_figure("disk", file, sessions * each)]


SCENARIOS: Scenarios = {
    ("read",): lambda workload: asyncio.run(read(workload)),
    ("append",): lambda workload: asyncio.run(append(workload)),
    ("disk",): lambda workload: asyncio.run(disk(workload)),
}
