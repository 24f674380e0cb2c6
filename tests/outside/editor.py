"""Drives `afterword acp` with the official SDK, which checks each message against its schema."""

import asyncio
import json
import os
import sys

import acp
from acp.schema import AllowedOutcome, McpServerStdio, TextContentBlock


class Editor:
    def __init__(self):
        self.updates = []
        self.questions = []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        once = next(option for option in options if option.kind == "allow_once")
        chosen = AllowedOutcome(outcome="selected", option_id=once.option_id)
        return acp.RequestPermissionResponse(outcome=chosen)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    async def until_text(self, kind, words):
        async with asyncio.timeout(20):
            while words not in "".join(update.content.text for update in self.of(kind)):
                await asyncio.sleep(0.01)


def text(words):
    return TextContentBlock(type="text", text=words)


def bridge(editor):
    return acp.spawn_agent_process(editor, sys.argv[1], "acp", env=dict(os.environ))


async def converse():
    editor = Editor()
    async with bridge(editor) as (agent, _):
        offered = (await agent.initialize(acp.PROTOCOL_VERSION)).agent_capabilities
        assert offered.load_session and offered.session_capabilities.list is not None
        session_id = (await agent.new_session(os.getcwd(), mcp_servers=[])).session_id

        done = await agent.prompt(session_id, [text("I am vegetarian.")])
        assert done.stop_reason == "end_turn"
        await editor.until_text("agent_message_chunk", "Dal it is.")
        [call], [question] = editor.of("tool_call"), editor.questions
        assert (question.tool_call_id, question.raw_input) == (call.tool_call_id, {"dish": "dal"})
        assert editor.of("tool_call_update")[-1].status == "completed"
        [commands] = editor.of("available_commands_update")
        assert "refine" in [command.name for command in commands.available_commands]

        await agent.prompt(session_id, [text("/refine")])
        await editor.until_text("agent_message_chunk", "Is vegetarian.")

    editor = Editor()
    async with bridge(editor) as (agent, _):
        await agent.initialize(acp.PROTOCOL_VERSION)
        [listed] = (await agent.list_sessions()).sessions
        assert listed.session_id == session_id
        await agent.load_session(os.getcwd(), session_id, mcp_servers=[])
        await editor.until_text("agent_message_chunk", "Dal it is.")
        kinds = ["user_message_chunk", "tool_call", "tool_call_update", "agent_message_chunk"]
        assert [update.session_update for update in editor.updates][:4] == kinds


async def mend_and_undo(server_arguments):
    editor, here = Editor(), os.getcwd()
    own = McpServerStdio(name="own", command="/bin/bash", args=server_arguments, env=[])
    async with bridge(editor) as (agent, _):
        await agent.initialize(acp.PROTOCOL_VERSION)
        opened = await agent.new_session(cwd=here, mcp_servers=[own])
        session_id, [model] = opened.session_id, opened.config_options
        assert model.current_value == "scripted"
        chosen = await agent.set_config_option(
            config_id=model.id, session_id=session_id, value="other"
        )
        assert chosen.config_options[0].current_value == "other"

        await agent.prompt(session_id, [text("Mend the test.")])
        await editor.until_text("agent_message_chunk", "It is mended.")
        calls = editor.of("tool_call")
        assert [call.kind for call in calls] == ["execute", "read", "edit", "execute"]
        [place], [diff] = calls[2].locations, calls[2].content
        assert (place.path, diff.old_text, diff.new_text) == (f"{here}/sums.py", "a - b", "a + b")
        ended = [update.status for update in editor.of("tool_call_update")]
        assert [status for status in ended if status != "in_progress"][::3] == [
            "failed",
            "completed",
        ]
        await agent.prompt(session_id, [text("/undo")])
        await editor.until_text("agent_message_chunk", "sums.py")

        await agent.prompt(session_id, [text("Use the editor's server.")])
        listed = (await agent.list_sessions(cwd=here)).sessions
        assert session_id in [session.session_id for session in listed]
        assert (await agent.list_sessions(cwd=os.path.dirname(here))).sessions == []


asyncio.run(mend_and_undo(json.loads(sys.argv[2])) if sys.argv[2:] else converse())
