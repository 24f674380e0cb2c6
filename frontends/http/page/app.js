// The page's frame, and the view for each address. A view gets its element, the rest of its address, and a signal that
// ends its work when the user leaves.

import { activity } from "./activity.js";
import { chat } from "./chat.js";
import { h, put, report } from "./dom.js";
import { inbox } from "./inbox.js";
import { memories } from "./memories.js";
import { recall } from "./recall.js";
import { schedules } from "./schedules.js";
import { sidebar } from "./sidebar.js";
import { signIn } from "./sign-in.js";
import { skills } from "./skills.js";

const VIEWS = { chat, recall, memories, skills, inbox, schedules, activity };
const root = document.getElementById("app");

addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  report(event.reason);
});

if (await signIn(root)) {
  const main = h("main", { tabindex: -1 });
  put(root, h("button.skip", { onclick: () => main.focus() }, "Skip to the content"), sidebar(main), main);
  let shown;
  const route = () => {
    const [given, ...rest] = location.hash.slice(2).split("/").map(decodeURIComponent);
    const name = Object.hasOwn(VIEWS, given) ? given : "chat";
    document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
    // A view that has a list and a detail keeps the list as it is.
    if (shown?.name === name && shown.follow) return shown.follow(rest);
    shown?.leaving.abort();
    const leaving = new AbortController();
    document.title = `${name[0].toUpperCase()}${name.slice(1)} · Afterword`;
    shown = { name, leaving, follow: VIEWS[name](main, rest, leaving.signal) };
  };
  addEventListener("hashchange", route);
  route();
}
