// Shows Markdown, which the server reads into steps. Until those come, or if they do not, it is plain text.

import { pause, post } from "./api.js";
import { h, put } from "./dom.js";

const TAGS = new Set("p h2 h3 h4 h5 h6 blockquote ol ul li em strong del a table tr th td span code pre br hr".split(" "));
// Of one text, and of a request.
const MAX_CHARACTERS = 150_000;

// The latest text for each element that is waiting.
const waiting = new Map();
let isSending = false;

function build(steps) {
  const open = [document.createDocumentFragment()];
  for (const step of steps) {
    if (step === null) open.pop();
    else if (typeof step === "string") open.at(-1).append(step);
    else {
      const element = h(TAGS.has(step.tag) ? step.tag : "span", { class: step.class, start: step.start });
      if (step.tag === "a") Object.assign(element, { href: step.href, title: step.href, target: "_blank", rel: "noreferrer" });
      // These scroll sideways, which a keyboard can do only if they take the focus.
      if (step.tag === "pre" || step.tag === "table") element.tabIndex = 0;
      open.at(-1).append(element);
      open.push(element);
    }
  }
  return open[0];
}

function show(element, content) {
  put(element, content).classList.toggle("verbatim", typeof content === "string");
}

async function send() {
  isSending = true;
  await Promise.resolve();
  while (waiting.size) {
    let room = MAX_CHARACTERS;
    const batch = [...waiting].filter(([, text]) => (room -= text.length) >= 0);
    batch.forEach(([element]) => waiting.delete(element));
    const [started, texts] = [performance.now(), batch.map(([, text]) => text.toWellFormed())];
    const rendered = await post("/page/markdown", texts).then((response) => response.json()).catch(() => null);
    batch.forEach(([element, text], place) => show(element, rendered ? build(rendered[place]) : text));
    // A reply in progress is rendered again and again, so a long one has to be so less often.
    if (waiting.size) await pause(Math.max(30, performance.now() - started));
  }
  isSending = false;
}

// Gives `element` this text, in place of what it has.
export function markdown(text, element = h("div.prose")) {
  waiting.delete(element);
  if (!text || !element.childElementCount || text.length > MAX_CHARACTERS) show(element, text);
  if (text && text.length <= MAX_CHARACTERS) waiting.set(element, text);
  if (!isSending) send();
  return element;
}
