"""Converses through OpenAI's SDK and the llm command. Takes the binary, an address and a token."""

import os
import subprocess
import sys
from pathlib import Path

import openai

binary, origin, token = sys.argv[1:]
client = openai.OpenAI(base_url=f"{origin}/v1", api_key=token)
[model] = [listed.id for listed in client.models.list()]


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode().strip()


messages = [{"role": "user", "content": "I keep bees"}]
first = client.chat.completions.create(model=model, messages=messages)
assert first.choices[0].message.content == "Message 1."
messages += [first.choices[0].message, {"role": "user", "content": "Two hives"}]
with client.chat.completions.stream(
    model=model, messages=messages, stream_options={"include_usage": True}
) as stream:
    second = stream.get_final_completion()
assert second.choices[0].message.content == "Message 3." and second.usage.total_tokens > 0

try:
    client.chat.completions.create(model=model, messages=messages, n=2)
    raise AssertionError("two choices were promised")
except openai.BadRequestError as error:
    assert error.param == "n"

run(binary, "refine")
question = [{"role": "user", "content": "What do I keep?"}]
later = client.chat.completions.create(model=model, messages=question)
assert later.choices[0].message.content == "Bees."

os.environ["LLM_USER_PATH"] = os.getcwd()
Path("extra-openai-models.yaml").write_text(
    f"- {{model_id: own, model_name: {model}, api_base: '{origin}/v1', api_key_name: own}}\n"
)
run("llm", "keys", "set", "own", "--value", token)
assert run("llm", "--model", "own", "What do I keep?") == "Bees."
assert run("llm", "--continue", "--no-stream", "Thanks") == "Message 3."
