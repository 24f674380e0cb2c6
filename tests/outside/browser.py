"""Uses the page in Chromium. Takes the binary, and the folder of the session `notes`.

It prints what it needs the test to do, and reads a line once that is done.
"""

import os
import pty
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

binary, folder = sys.argv[1], Path(sys.argv[2])
expect.set_options(timeout=30_000)


def afterword(*arguments):
    return subprocess.check_output([binary, *arguments], stdin=subprocess.DEVNULL, text=True)


def ask_for(wish):
    print(wish, flush=True)
    sys.stdin.readline()


def audit(page):
    for scheme, width in [("dark", 390), ("light", 1280)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        found = Axe().run(page, options={"preload": False}).response["violations"]
        grave = [fault for fault in found if fault["impact"] in ("serious", "critical")]
        assert not grave, (page.url, scheme, grave)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def say(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go(page, name):
    page.get_by_role("navigation", name="Afterword").get_by_role("link", name=name).click()


def open_as_the_command_does(page):
    """It is run in a terminal, with a stand-in for the desktop's opener. Gives its link."""
    with tempfile.TemporaryDirectory() as scratch:
        opener, given = Path(scratch, "xdg-open"), Path(scratch, "given")
        os.mkfifo(given)
        opener.write_text(f'#!/bin/sh\nprintf %s "$1" >{given}\n')
        opener.chmod(0o700)
        screen, terminal = pty.openpty()
        environment = os.environ | {"PATH": scratch}
        with subprocess.Popen([binary, "web"], stdout=terminal, env=environment):
            file = Path(given.read_text())
            assert file.stat().st_mode & 0o077 == 0
            page.goto(file.as_uri(), wait_until="commit")
            expect(page.get_by_role("heading", name="New conversation")).to_be_visible()
        assert not file.exists()
        return os.read(screen, 4096).decode().strip()


def sign_in(browser, page):
    link = open_as_the_command_does(page)
    assert "code" not in page.url
    audit(page)

    stranger = browser.new_page()
    stranger.goto(link)
    expect(stranger.get_by_text("That link has been used")).to_be_visible()
    audit(stranger)
    stranger.close()


def converse_and_refine(page):
    say(page, "I keep bees <b>at home</b>")
    messages = page.get_by_role("region", name="Messages")
    expect(messages.locator("strong")).to_have_text("lovely")
    expect(page.get_by_role("button", name="Stop the reply")).to_be_visible()
    ask_for("go on")
    expect(messages.locator("article pre .keyword")).to_have_text("fn")
    expect(messages).to_contain_text("<img src=x onerror=alert(1)>")
    expect(messages.locator("img, b, a[href^=javascript]")).to_have_count(0)

    press(page, "Refine")
    expect(page.get_by_role("region", name="What was learned")).to_contain_text("Keeps bees.")
    audit(page)


def follow_the_evidence(page):
    go(page, "Memories")
    page.get_by_role("searchbox").fill("bees")
    page.get_by_role("link", name=re.compile("Keeps bees.")).click()
    details = page.get_by_role("region", name="Details")
    expect(details).to_contain_text("at home")
    press(page, "Pin")
    expect(details.get_by_role("button", name="Unpin")).to_be_visible()
    audit(page)
    details.get_by_role("link", name="I keep bees").last.click()
    expect(page.locator(".sought mark")).to_have_text("I keep bees")


def approve_and_undo_a_write(page):
    page.goto(page.url.split("#")[0] + "#/chat/notes")
    expect(page.get_by_role("region", name="Messages")).not_to_contain_text("bees")
    say(page, "Note the hive's state")
    expect(page.locator(".approval ins")).to_have_text("+two supers")
    audit(page)
    press(page, "Allow once")
    expect(page.get_by_text("Written.", exact=True).last).to_be_visible()
    assert (folder / "hive.txt").exists()
    press(page, "Undo")
    expect(page.get_by_text("Put back: hive.txt")).to_be_visible()
    assert not (folder / "hive.txt").exists()


def outlast_a_restart(page):
    say(page, "Go on")
    messages = page.get_by_role("region", name="Messages")
    expect(messages).to_contain_text("Half a")
    ask_for("restart")
    expect(messages.get_by_role("article").last).to_have_text("Back again.")
    expect(page.locator(".dot")).to_have_count(0)


def stop_retry_and_edit(page):
    messages = page.get_by_role("region", name="Messages")
    last = messages.get_by_role("article").last
    note = {"name": "hive.txt", "mimeType": "text/plain", "buffer": b"two supers"}
    page.locator("input[type=file]").set_input_files(note)
    expect(page.get_by_role("button", name="Remove hive.txt")).to_be_visible()
    say(page, "/title Hives")
    expect(page.get_by_text("A command takes no files")).to_be_visible()
    say(page, "Read this")
    expect(messages).to_contain_text("Stopped at")
    expect(messages.get_by_role("button", name="hive.txt")).to_be_visible()
    press(page, "Stop the reply")
    press(page, "Retry")
    expect(last).to_have_text("A second try.")
    messages.get_by_role("button", name="Edit").last.click()
    say(page, "Read this again")
    expect(last).to_have_text("Edited.")
    expect(messages).not_to_contain_text("A second try.")


def schedule_a_prompt(page):
    go(page, "Schedules")
    press(page, "New schedule")
    page.get_by_label("Prompt").fill("Check the hives")
    page.get_by_label("Or regularly").fill("* * * * * *")
    audit(page)
    press(page, "Save")
    expect(page.get_by_role("img", name="Unread").first).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    audit(page)


def decide_by_keyboard(page):
    page.evaluate(
        """async () => {
          const { write } = await import("/page/api.js");
          for (const content of ["Likes honey.", "Likes wasps."])
            await write("knowledge.ProposeMemory", { content, proposer: "test" });
        }"""
    )
    go(page, "Inbox")
    cards = page.locator("li.edit")
    expect(cards.first).to_be_focused()
    audit(page)
    page.keyboard.press("r")
    expect(cards.last).to_be_focused()
    page.keyboard.press("a")
    expect(cards.locator(".tag")).to_have_text(["Rejected", "Applied"])


def erase_a_memory(page):
    go(page, "Memories")
    page.get_by_role("link", name=re.compile("Keeps bees.")).click()
    press(page, "Delete…")
    page.get_by_label("Erase every version").check()
    audit(page)
    press(page, "Delete")
    expect(page.get_by_text("1 memory")).to_be_visible()


def visit_the_rest(page):
    for name, shown in [("Activity", "Tokens"), ("Skills", "No skills"), ("Recall", "Ask")]:
        go(page, name)
        expect(page.get_by_role("heading", name=shown)).to_be_visible()
        audit(page)


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"),
        args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    )
    page, faults, addresses = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    page.on("request", lambda request: addresses.append(request.url))
    sign_in(browser, page)
    converse_and_refine(page)
    follow_the_evidence(page)
    approve_and_undo_a_write(page)
    outlast_a_restart(page)
    stop_retry_and_edit(page)
    decide_by_keyboard(page)
    erase_a_memory(page)
    visit_the_rest(page)
    schedule_a_prompt(page)
    assert not faults, faults
    opener, *addresses = addresses
    assert opener.startswith("file:")
    assert all("//127.0.0.1:" in address and "awt_" not in address for address in addresses)
