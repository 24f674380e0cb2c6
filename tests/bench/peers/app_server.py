"""Codex's backend for frontends, `codex app-server`, driven by JSON-RPC on its standard streams."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import codex_cli_bin
import psutil
from workload import CONTEXT_WINDOW, MESSAGE_BYTES, Message, Workload, expect, new_directory

Json = dict[str, Any]

# Whatever calls out, or works in the background.
FEATURES_OFF = [
    "api_key_model_discovery",
    "apps",
    "daemon_auto_start",
    "daemon_updates",
    "goals",
    "hooks",
    "memories",
    "plugins",
    "remote_plugin",
    "shell_snapshot",
]


@contextmanager
def installation(workload: Workload, *model_flags: str) -> Iterator[Path]:
    """A directory with Codex's home and a folder to work in, and the model that it is set to."""
    with workload.model(*model_flags) as url:
        root = new_directory()
        # Where a folder of skills is missing, Codex watches its parent, and wakes at each write.
        for folder in ("codex/skills", ".agents/skills", "work/.agents/skills", "work/.git"):
            (root / folder).mkdir(parents=True)
        settings = {
            "model": "instant",
            "model_provider": "own",
            "model_providers.own.name": "own",
            "model_providers.own.base_url": url,
            "model_providers.own.wire_api": "responses",
            "model_context_window": CONTEXT_WINDOW,
            "chatgpt_base_url": url,
            "approval_policy": "never",
            "sandbox_mode": "workspace-write",
            "sandbox_workspace_write.exclude_slash_tmp": True,
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "otel.metrics_exporter": "none",
            "skills.bundled.enabled": False,
        } | {f"features.{name}": False for name in FEATURES_OFF}
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
        (root / "codex/config.toml").write_text("".join(lines))
        yield root


def widen_window(root: Path) -> None:
    """Codex compacts at 272,000 tokens whatever it is set to, unless its catalog has the model."""
    command = [codex_cli_bin.bundled_codex_path(), "debug", "models", "--bundled"]
    known = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["models"]
    plain = next(model for model in known if not model.get("tool_mode"))
    catalog, settings = root / "catalog.json", root / "codex/config.toml"
    own = plain | {"slug": "instant", "max_context_window": CONTEXT_WINDOW}
    catalog.write_text(json.dumps({"models": [own]}))
    settings.write_text(f"model_catalog_json = {json.dumps(str(catalog))}\n{settings.read_text()}")


class AppServer:
    """One process. Leaving a `with` block lets it end."""

    def __init__(self, root: Path) -> None:
        environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(root),
            "CODEX_HOME": str(root / "codex"),
            # It would read every root certificate again for each request.
            "SSL_CERT_FILE": "/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt",
            "SSL_CERT_DIR": str(root / ".agents/skills"),
        }
        self._process = psutil.Popen(
            [codex_cli_bin.bundled_codex_path(), "app-server", "--strict-config"],
            cwd=root / "work",
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._requests = 0
        self._drafts: dict[str, str] = {}
        self.call("initialize", clientInfo={"name": "benchmark", "version": "0"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate(timeout=60)

    def call(self, method: str, **params: object) -> Json:
        self._send(method, params)
        while (message := self._receive()).get("id") != self._requests:
            pass
        return dict(message["result"])

    def create(self, history: list[Message]) -> str:
        thread = str(self.call("thread/start")["thread"]["id"])
        kinds = {"user": "input_text", "assistant": "output_text"}
        items = [
            {"type": "message", "role": said["role"], "content": [part]}
            for said in history
            for part in [{"type": kinds[said["role"]], "text": said["content"]}]
        ]
        if items:
            self.call("thread/inject_items", threadId=thread, items=items)
        return thread

    def submit(self, thread: str, prompt: str) -> None:
        self._send("turn/start", {"threadId": thread, "input": [{"type": "text", "text": prompt}]})

    def await_end(self, messages: int = 0) -> tuple[str, float]:
        """The thread whose turn ends next, and when the first delta since this call came.

        The model must have been sent enough for so many messages.
        """
        first_delta = 0.0
        while True:
            match self._receive():
                case {"method": "item/agentMessage/delta", "params": delta}:
                    first_delta = first_delta or time.perf_counter()
                    thread = delta["threadId"]
                    self._drafts[thread] = self._drafts.get(thread, "") + delta["delta"]
                case {"method": "thread/tokenUsage/updated", "params": {"tokenUsage": usage}}:
                    sent = usage["last"]["inputTokens"] * 4
                    expect(sent > messages * MESSAGE_BYTES, f"the model got only {sent} bytes")
                case {"method": "turn/completed", "params": {"threadId": thread, "turn": turn}}:
                    is_whole = len(self._drafts.pop(thread, "")) == MESSAGE_BYTES
                    expect(is_whole and turn["status"] == "completed", f"a turn ended as {turn}")
                    return thread, first_delta

    def turn(self, thread: str, prompt: str, messages: int = 0) -> float:
        """Returns when its first delta came."""
        self.submit(thread, prompt)
        return self.await_end(messages)[1]

    def cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return float(times.user + times.system + times.children_user + times.children_system)

    def proportional_bytes(self) -> int:
        family = [self._process, *self._process.children(recursive=True)]
        return sum(process.memory_full_info().pss for process in family)

    def _send(self, method: str, params: Json) -> None:
        self._requests += 1
        request = {"id": self._requests, "method": method, "params": params}
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()

    def _receive(self) -> Json:
        message: Json = json.loads(self._process.stdout.readline())
        expect("error" not in message, f"Codex answered {message.get('error')}")
        return message
