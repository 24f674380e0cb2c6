"""Measures one peer, and prints its figures as a JSON list. The benchmark runs this.

The working directory is scratch space. The network must be loopback alone, since Hermes and
Codex would otherwise reach out.
"""

import argparse
import json
import os
import socket
import sys
import time
from dataclasses import asdict
from pathlib import Path

from workload import Scenarios, Workload

# A kernel with tunnel modules puts these in every namespace, switched off.
LOCAL_INTERFACES = {"lo", "sit0", "tunl0", "ip6tnl0"}


def scenarios_of(peer: str) -> Scenarios:
    """Imports a peer only now, when the environment is ready for it."""
    if peer == "SqliteSession":
        os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        import sqlite_session

        return sqlite_session.SCENARIOS

    if peer == "Codex":
        import codex_turns

        return codex_turns.SCENARIOS

    import gateway

    os.environ.update(gateway.environment(Path.cwd()))
    import hermes_store
    import hermes_turns

    return hermes_turns.SCENARIOS | hermes_store.SCENARIOS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["Hermes", "SqliteSession", "Codex"])
    parser.add_argument("rows", nargs="+")
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--bench", type=Path, required=True, help="the binary that has the model")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if {name for _, name in socket.if_nameindex()} - LOCAL_INTERFACES:
        sys.exit("this runs only in a network namespace that has nothing but loopback")

    report, sys.stdout = sys.stdout, sys.stderr
    corpus = json.loads(arguments.corpus.read_text())
    workload = Workload(**corpus, bench=arguments.bench, quick=arguments.quick)
    figures = []
    for rows, scenario in scenarios_of(arguments.peer).items():
        if set(rows) & set(arguments.rows):
            start = time.perf_counter()
            figures += scenario(workload)
            print(f"{', '.join(rows)} ({arguments.peer}) took {time.perf_counter() - start:.1f} s")
    json.dump([asdict(figure) for figure in figures], report)


if __name__ == "__main__":
    main()
