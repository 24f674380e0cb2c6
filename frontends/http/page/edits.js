// What the views show of an edit.

import { h, link, time } from "./dom.js";

const MAX_DIFF_LINES = 2000;
const OUTCOMES = { APPLIED: "Applied", PENDING: "Waiting", REFUSED: "Refused", REJECTED: "Rejected", REVERTED: "Reverted", WITHDRAWN: "Undone", CONFIRMED: "Confirmed" };
const ACTIONS = { ADD: "New", REPLACE: "Changed", REMOVE: "Removed" };

// The words to mark in the message that is opened next. They are not in its address, which a browser keeps.
export const sought = { messageId: "", quote: "" };

export const outcomeOf = (edit) => edit.outcome.replace("EDIT_OUTCOME_", "");

export const itemLink = (item) => (item.skillName ? link("skills", item.skillName) : link("memories", item.memoryId));

export const outcomeTag = (edit) => h("span.tag", { class: outcomeOf(edit).toLowerCase() }, OUTCOMES[outcomeOf(edit)] ?? "Other");

export const subject = (edit) =>
  `${ACTIONS[edit.action?.replace("EDIT_ACTION_", "")] ?? "Changed"} ${edit.skillName ? `skill ${edit.skillName}` : "memory"}`;

export const sentence = (text = "") => text.charAt(0).toUpperCase() + text.slice(1);

// With `isProse` it is of a memory, whose file names and line numbers say nothing.
export function diff(text, isProse) {
  const all = text.replace(/\n$/, "").split("\n");
  // A line of a memory may begin as a file's name does, so those are known by their place.
  const isHeading = (line, place) => line.startsWith("@@") || line.startsWith("\\ ") || (/^(--- |\+\+\+ )/.test(line) && (!isProse || place < 2));
  const lines = all.map((line, place) => [line, isHeading(line, place)]).filter(([, heading]) => !isProse || !heading);
  const kind = (line, heading) => (heading ? "span.faint" : { "+": "ins", "-": "del" }[line[0]] ?? "span");
  const shown = lines.slice(0, MAX_DIFF_LINES).map(([line, heading]) => h(kind(line, heading), {}, isProse ? `${line.charAt(0).replace("-", "−")} ${line.slice(1)}` : line || " "));
  const rest = lines.length > MAX_DIFF_LINES && h("span.faint", {}, `… and ${lines.length - MAX_DIFF_LINES} more lines`);
  return h("div.diff", { class: !isProse && "code", tabindex: !isProse && 0 }, shown, rest);
}

export function evidenceLink({ sessionId, messageId, quote }, ...content) {
  const onclick = () => Object.assign(sought, { messageId, quote });
  return h("a", { href: link("chat", sessionId, messageId), onclick }, content);
}

export function editCard(edit, changeset, ...actions) {
  const name = outcomeOf(edit) === "REFUSED" ? subject(edit) : h("a", { href: itemLink(edit) }, subject(edit));
  return [
    h("div.row", {}, outcomeTag(edit), h("strong", {}, name), h("span.faint.end", {}, time(changeset.createdAt))),
    edit.diff ? diff(edit.diff, !edit.skillName) : h("p", {}, edit.content),
    edit.truncated && h("p.problem", {}, "It is too long to show whole."),
    edit.evidence?.filter(({ quote }) => quote).map((evidence) => h("blockquote", {}, evidenceLink(evidence, evidence.quote))),
    h("div.row", {}, h("span.faint.grow.wide", {}, sentence(edit.explanation)), actions),
  ];
}
