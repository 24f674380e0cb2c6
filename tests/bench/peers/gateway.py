"""Hermes's backend for frontends, `tui_gateway`, driven by JSON-RPC over its standard streams."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

import psutil
from workload import CONTEXT_WINDOW, MESSAGE_BYTES, Workload, expect, new_directory

PATIENCE_SECONDS = 180

Json = dict[str, Any]


def environment(root: Path) -> dict[str, str]:
    return {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "LANG": "C.UTF-8",
        "HOME": str(root),
        "HERMES_HOME": str(root / "hermes"),
        "HERMES_DISABLE_LAZY_INSTALLS": "1",
        "TIRITH_ENABLED": "false",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextmanager
def installation(workload: Workload) -> Iterator[Path]:
    """A directory with Hermes's home in it, and the instant model that its settings name."""
    with workload.model() as url:
        root = new_directory()
        for name, content in home_files(url).items():
            file = root / "hermes" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(content))
        yield root


def home_files(model_url: str) -> dict[str, Json]:
    """Titles, reviews and whatever needs the internet are off."""
    off = {"enabled": False}
    endpoint = {"provider": "custom", "base_url": model_url, "api_key": "none"}
    wide = endpoint | {"context_length": CONTEXT_WINDOW}
    settings = {
        "_config_version": 33,
        "model": wide | {"default": "instant", "supports_vision": True},
        "auxiliary": {
            "compression": wide | {"model": "instant"},
            "vision": endpoint | {"model": "instant"},
            "title_generation": off,
        },
        "memory": {"nudge_interval": 0},
        "skills": {"creation_nudge_interval": 0},
        "approvals": {"mode": "manual"},
        "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        "bedrock": {"discovery": off},
    } | dict.fromkeys(["curator", "lsp", "model_catalog", "stt"], off)
    return {
        "config.yaml": settings,
        # No setting stops these three downloads, but a fresh cache does.
        ".update_check": {"ver": "0.19.0", "rev": None, "behind": 0, "ts": time.time()},
        "models_dev_cache.json": {"nobody": {"models": {}}},
        "cache/openrouter_model_metadata.json": {"nobody/nothing": {"context_length": 1}},
    }


@dataclass(frozen=True)
class Turn:
    """Readings of `time.perf_counter`."""

    submitted: float
    first_delta: float
    completed: float


class Gateway:
    """One process, which several threads may talk to. Leaving a `with` block kills it."""

    def __init__(self, root: Path) -> None:
        self._lock = threading.Lock()
        self._answers: list[Future[Json]] = []
        self._events: dict[str, SimpleQueue[tuple[float, Json]]] = {}
        self._process = psutil.Popen(
            [sys.executable, "-m", "tui_gateway.entry"],
            cwd=root,
            env=environment(root),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        threading.Thread(target=self._dispatch, daemon=True).start()
        self._await("", "gateway.ready")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()

    def call(self, method: str, **params: object) -> Json:
        pending: Future[Json] = Future()
        with self._lock:
            self._answers.append(pending)
            request = {"jsonrpc": "2.0", "id": len(self._answers), "method": method}
            self._process.stdin.write(json.dumps(request | {"params": params}).encode() + b"\n")
            self._process.stdin.flush()
        answer = pending.result(PATIENCE_SECONDS)
        expect("result" in answer, f"{method} gave {answer}")
        return dict(answer["result"])

    def create(self) -> str:
        return str(self.call("session.create")["session_id"])

    def resume(self, stored_id: str, messages: int) -> str:
        """Returns once the session's agent is live."""
        resumed = self.call("session.resume", session_id=stored_id)
        expect(resumed["message_count"] == messages, "a session was resumed in part")
        self._await(resumed["session_id"], "session.info")
        return str(resumed["session_id"])

    def turn(self, session: str, prompt: str, **params: object) -> Turn:
        """Returns once the session can take another prompt."""
        submitted = time.perf_counter()
        self.call("prompt.submit", session_id=session, text=prompt, **params)
        first_delta, _ = self._await(session, "message.delta")
        completed, reply = self._await(session, "message.complete")
        is_whole = reply["status"] == "complete" and len(reply["text"]) == MESSAGE_BYTES
        expect(is_whole, f"a turn ended as {reply}")
        self._await(session, "session.info")
        return Turn(submitted, first_delta, completed)

    def cpu_seconds(self) -> float:
        """Of the gateway, without the helper process that each session has."""
        times = self._process.cpu_times()
        return float(times.user + times.system)

    def proportional_bytes(self) -> int:
        """Of the gateway and its helpers, with a shared page counted once."""
        return sum(process.memory_full_info().pss for process in self._family())

    def await_quiet(self) -> None:
        """Waits out the helpers' start, which would otherwise slow whatever is timed next."""
        spent = -1.0
        for _ in range(PATIENCE_SECONDS * 2):
            with suppress(psutil.NoSuchProcess):
                times = [process.cpu_times() for process in self._family()]
                before, spent = spent, sum(each.user + each.system for each in times)
                if abs(spent - before) < 0.04:
                    return
            time.sleep(0.5)
        raise RuntimeError("the gateway never fell idle")

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _dispatch(self) -> None:
        for line in self._process.stdout:
            arrived, message = time.perf_counter(), json.loads(line)
            if "id" in message:
                self._answers[message["id"] - 1].set_result(message)
            else:
                event = message["params"]
                self._inbox(event.get("session_id") or "").put((arrived, event))

    def _inbox(self, session: str) -> SimpleQueue[tuple[float, Json]]:
        return self._events.setdefault(session, SimpleQueue())

    def _await(self, session: str, kind: str) -> tuple[float, Json]:
        while True:
            arrived, event = self._inbox(session).get(timeout=PATIENCE_SECONDS)
            if event["type"] == kind:
                return arrived, event.get("payload", {})
            expect(event["type"] not in ("error", "message.complete"), f"no {kind}, but {event}")
