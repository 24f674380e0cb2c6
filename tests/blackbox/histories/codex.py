"""Drives the real Codex, with a stand-in for its model, in a network that has only loopback.

codex.py HOME threads           writes rollouts, and prints what Codex shows of each thread
codex.py HOME say TEXT          one turn in a new thread
codex.py HOME recall QUERY AFTERWORD DATA_DIR
                                a new thread asks `afterword mcp`; prints what its model is sent
"""

import itertools
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import codex_cli_bin

NUMBERS = itertools.count()
FEATURES_THAT_CALL_OUT = (
    "apps plugins remote_plugin api_key_model_discovery daemon_auto_start daemon_updates "
    "shell_snapshot hooks memories goals"
)
results = []


def reply(request):
    last = request["input"][-1]
    if last["type"] == "function_call_output":
        results.append(last["output"])
        said = "the result"
    else:
        said = last["content"][-1]["text"]
    verb, _, rest = said.partition(" ")
    call = {"type": "function_call", "call_id": f"call_{next(NUMBERS)}"}
    if verb == "Run":
        return call | {"name": "exec_command", "arguments": json.dumps({"cmd": rest})}
    if verb == "Recall":
        named = {"namespace": "mcp__afterword", "name": "recall"}
        return call | named | {"arguments": json.dumps({"query": rest})}
    content = [{"type": "output_text", "text": f"On {said[:30]}"}]
    return {
        "type": "message",
        "id": f"msg_{next(NUMBERS)}",
        "role": "assistant",
        "content": content,
    }


class Model(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        events = [
            {"type": "response.output_item.done", "item": reply(request)},
            {"type": "response.completed", "response": {"id": f"resp_{next(NUMBERS)}"}},
        ]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


class Codex:
    def __init__(self, home, more_settings=""):
        model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}/v1"
        for folder in (".codex", "hive"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        (home / "hive/AGENTS.md").write_text("I am allergic to tabs.\n")
        (home / ".codex/config.toml").write_text(
            f"""model = "m"
            model_provider = "own"
            model_providers.own = {{ name = "own", base_url = "{url}", wire_api = "responses" }}
            chatgpt_base_url = "{url}"
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            web_search = "disabled"
            check_for_update_on_startup = false
            analytics.enabled = false
            {more_settings}
            """
            + "".join(f"features.{name} = false\n" for name in FEATURES_THAT_CALL_OUT.split())
        )
        self.process = subprocess.Popen(
            [codex_cli_bin.bundled_codex_path(), "app-server"],
            cwd=home / "hive",
            env={"PATH": "/usr/bin:/bin", "HOME": home},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        client = {"name": "test", "version": "0"}
        self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})

    def call(self, method, until=None, **params):
        request = {"id": next(NUMBERS), "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        for message in map(json.loads, self.process.stdout):
            assert "error" not in message, message
            if message.get("method") == until if until else message.get("id") == request["id"]:
                return message["params" if until else "result"]
        raise EOFError(method)

    def start(self, **params):
        return self.call("thread/start", **params)["thread"]["id"]

    def fork(self, thread):
        return self.call("thread/fork", threadId=thread)["thread"]["id"]

    def say(self, thread, text):
        said = [{"type": "text", "text": text}]
        turn = self.call("turn/start", "turn/completed", threadId=thread, input=said)["turn"]
        assert turn["status"] == "completed", turn
        return turn["id"]

    def shown(self, thread):
        turns = self.call("thread/read", threadId=thread, includeTurns=True)["thread"]["turns"]
        return [
            item["content"][0]["text"] if item["type"] == "userMessage" else item["text"]
            for turn in turns
            for item in turn["items"]
            if item["type"] in ("userMessage", "agentMessage")
        ]

    def end(self):
        self.process.stdin.close()
        self.process.wait()


def threads(codex):
    made = []
    for mode in ("legacy", "paginated"):
        thread = codex.start(historyMode=mode)
        codex.say(thread, "I keep bees.")
        codex.call("thread/name/set", threadId=thread, name=f"Bees, {mode}")
        codex.say(thread, "Run echo honey")
        early = codex.fork(thread)
        if mode == "paginated":
            regretted = codex.say(thread, "I keep wasps.")
            codex.say(thread, "They sting.")
            codex.call("thread/revert", threadId=thread, beforeTurnId=regretted)
        codex.say(thread, "I have two hives.")
        codex.call("thread/compact/start", "turn/completed", threadId=thread)
        codex.say(thread, "<b>Bold</b> bees.")
        late = codex.fork(thread)
        for fork in (early, late):
            codex.say(fork, "I have three hives.")
        made += [thread, early, late]
    return {thread: codex.shown(thread) for thread in made}


def main(home, task, text="", afterword="", data_dir=""):
    server = {"command": afterword, "args": ["mcp", "--data-dir", data_dir], "required": True}
    settings = (f"mcp_servers.afterword.{key} = {json.dumps(server[key])}\n" for key in server)
    codex = Codex(Path(home), "".join(settings) if afterword else "")
    try:
        if task == "threads":
            print(json.dumps(threads(codex)))
        else:
            codex.say(codex.start(), text if task == "say" else f"Recall {text}")
            print(json.dumps(results))
    finally:
        codex.end()
        if afterword:
            subprocess.run([afterword, "stop", "--data-dir", data_dir], check=False)


if __name__ == "__main__":
    if "ISOLATED" not in os.environ:
        inside = ["sh", "-c", 'ip link set lo up && ISOLATED=1 exec "$@"', "sh", sys.executable]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *inside, *sys.argv])
    main(*sys.argv[1:])
