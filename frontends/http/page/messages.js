// A message as elements.

import { blob } from "./api.js";
import { button, counted, h, icon, marked, put, report } from "./dom.js";
import { itemLink, sought } from "./edits.js";
import { markdown } from "./markdown.js";

const MAX_SHOWN_CHARACTERS = 20_000;
// The arguments that say most about a call, the best first.
const SUBJECTS = ["command", "path", "pattern", "query", "name", "content", "task", "prompt"];

export function output(text) {
  const element = h("pre", { tabindex: 0 }, text.slice(0, MAX_SHOWN_CHARACTERS));
  if (text.length > MAX_SHOWN_CHARACTERS) element.append(button("Show all", () => put(element, text), "more"));
  return element;
}

function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

export const readable = (json) => JSON.stringify(parsed(json), null, 2) ?? json;

function attachment(sessionId, { name, sha256, mediaType, width, height }) {
  if (!mediaType.startsWith("image/")) {
    return button([icon("clip"), name || "File"], async () => {
      const href = URL.createObjectURL(await blob(sessionId, sha256, "application/octet-stream"));
      h("a", { href, download: name || "file.txt" }).click();
      URL.revokeObjectURL(href);
    }, "chip");
  }
  const image = h("img.attached", { alt: name || "An attached image", width, height, onload: () => URL.revokeObjectURL(image.src) });
  blob(sessionId, sha256, mediaType).then((data) => (image.src = URL.createObjectURL(data)), report);
  return image;
}

export const thinking = (text) => h("details.aside", {}, h("summary", {}, "Reasoning"), h("div.verbatim.faint", {}, text));

export function recalled(items = []) {
  const item = (one) => h("li", {}, h("a", { href: itemLink(one) }, one.skillName ? `Skill ${one.skillName}` : one.text));
  return items.length > 0 && h("details.aside", {}, h("summary", {}, `Recalled ${counted(items.length, "item")}`), h("ul", {}, items.map(item)));
}

// A call and its result, which come in different messages and in either order as pages are read.
export class Call {
  name = h("code");
  subject = h("span.clipped");
  state = h("span.state");
  given = h("div");
  result = h("div");
  element = h("details.call", {}, h("summary", {}, this.name, this.subject, this.state), this.given, this.result);

  made({ name, arguments: json = "" }) {
    const given = parsed(json) ?? {};
    put(this.name, name);
    put(this.subject, SUBJECTS.map((key) => given[key]).find((value) => typeof value === "string")?.slice(0, 200));
    put(this.given, output(readable(json)));
    return this.element;
  }

  progressed({ output: text, message }) {
    if (!this.hasEnded && (text || message)) put(this.result, output(text || message));
  }

  ended({ text = "", failed }, attachments) {
    this.hasEnded = true;
    put(this.state, failed ? "Failed" : "Done").classList.toggle("problem", Boolean(failed));
    put(this.result, output(text), attachments);
  }
}

// `calls` gives the Call of an id. A tool's message has no element of its own.
export function message(sessionId, row, calls, onEdit) {
  const parts = row.parts ?? [];
  const attachments = parts.filter((part) => part.attachment).map((part) => attachment(sessionId, part.attachment));
  const whole = (show) =>
    row.truncated && button("Show the whole message", async () => show(await (await blob(sessionId, row.messageId)).text()), "more");

  if (row.role === "ROLE_TOOL") {
    parts.forEach(({ toolResult }) => toolResult && calls(toolResult.callId).ended(toolResult, attachments));
    return null;
  }
  if (row.role === "ROLE_USER") {
    const text = h("div.verbatim", {}, marked(row.text ?? "", sought.messageId === row.messageId && sought.quote, Infinity));
    const edit = !row.steering && button("Edit", () => onEdit(row), "quiet");
    const bubble = h("div.bubble", {}, attachments, text, whole((all) => put(text, all)));
    const sender = row.automatic && h("small.faint", {}, "Sent automatically");
    return h("article.user", { "aria-label": row.automatic ? "Automatic prompt" : "You" }, h("div.said", {}, sender || edit, bubble), h("div.recalled", {}, recalled(row.recalled)));
  }
  const shown = parts.map((part) => {
    if (part.toolCall) return calls(part.toolCall.callId).made(part.toolCall);
    return part.reasoning ? thinking(part.reasoning) : part.text && markdown(part.text);
  });
  const element = h("article.assistant", { "aria-label": "Agent" }, shown, attachments, whole((all) => put(element, markdown(all))));
  if (row.interrupted) element.append(h("p.faint", {}, "This reply was cut short."));
  return element;
}
