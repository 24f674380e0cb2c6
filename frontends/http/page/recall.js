// Recall over everything: memories, skills and messages.

import { read } from "./api.js";
import { debounced, empty, h, header, link, put, time } from "./dom.js";
import { itemLink } from "./edits.js";

// It is not in the address, which a browser keeps.
let latest = "";

function hit(found) {
  const isMessage = Boolean(found.messageId);
  const kind = isMessage ? (found.role === "ROLE_USER" ? "You" : "Agent") : found.skillName ? "Skill" : "Memory";
  const place = found.sessionTitle ?? found.skillName;
  const about = h("span.row.faint", {}, h("span.tag", { class: !isMessage && "applied" }, kind), place && h("span.clipped", {}, place), time(found.saidAt));
  return h("li", {}, h("a", { href: isMessage ? link("chat", found.sessionId, found.messageId) : itemLink(found) }, h("span.lines", {}, found.text), about));
}

export function recall(main, _, signal) {
  const results = h("div.stack", { "aria-live": "polite" });
  const search = async () => {
    const query = (latest = input.value.trim());
    if (!query) return put(results, empty("Ask anything", "Recall looks through memories, skills and every conversation."));
    const { hits = [], byMeaning } = await read("knowledge.Recall", { query, limit: 40 }, { signal });
    if (query !== latest) return;
    put(results, hits.length ? h("ul.items", {}, hits.map(hit)) : empty("Nothing found", "Try other words."), !byMeaning && h("p.faint", {}, "Found by words alone, since no embedding model is ready."));
  };
  const input = h("input.wide", { type: "search", value: latest, "aria-label": "What to recall", placeholder: "When did we talk about…", oninput: debounced(search) });
  put(main, header("Recall"), h("div.scroll", {}, h("div.column.stack", {}, input, results)));
  input.focus();
  search();
}
