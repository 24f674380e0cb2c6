// One memory: the words that it came from, its earlier versions, and what can be done to it.

import { read, write } from "./api.js";
import { button, check, dialog, field, h, icon, link, marked, put, time, toast } from "./dom.js";
import { editCard, evidenceLink, outcomeOf } from "./edits.js";
import { titleOf } from "./sidebar.js";

const AUTHORS = { AUTHOR_USER: "Written by you", AUTHOR_AGENT: "Learned by the agent", AUTHOR_IMPORTED: "Imported" };

export const backTo = (view, label) => h("a.back", { href: link(view) }, icon("back"), label);

export const provenance = (item) => AUTHORS[item.author];

// `remove` is given whether to erase.
export function confirmRemoval(kind, canDelete, remove) {
  const erase = h("input", { type: "checkbox", checked: !canDelete, disabled: !canDelete });
  const about = canDelete && h("p", {}, "The agent stops using it. Unless it is erased, you can bring it back from the inbox's history.");
  dialog(`Delete this ${kind}?`, [about, check("Erase every version's text for good", erase)], "Delete", () => remove(erase.checked), "danger");
}

export function editMemory(old, then) {
  const content = h("textarea", { rows: 3, required: true }, old.content);
  const [project, when] = [old.project, old.when].map((value) => h("input", { value }));
  const fields = [field("One fact", content), field("Project", project, "Empty means everywhere."), field("When it matters", when, "A few words by which it is recalled.")];
  dialog(old.memoryId ? "Edit memory" : "Add a memory", fields, "Save", async () => {
    const request = { memoryId: old.memoryId, expectedVersion: old.version, content: content.value, project: project.value, when: when.value };
    then((await write("knowledge.PutMemory", request)).memory);
  });
}

// The quoted message, between its neighbours.
export function source(evidence) {
  const { sessionId, messageId, quote } = evidence;
  const lines = h("div.stack.tight", {}, h("p.verbatim", {}, h("mark", {}, quote)));
  const title = evidenceLink(evidence, "Open the conversation");
  const about = h("div.row", {}, title);
  const around = (newestFirst) => read("sessions.ListMessages", { sessionId, startMessageId: messageId, newestFirst, pageSize: 2, view: "MESSAGE_VIEW_AUDIT" });
  Promise.all([around(true), around(false), read("sessions.GetSession", { sessionId })]).then(([before, after, { session }]) => {
    const [cited, next] = after.messages;
    const isShown = (row) => row === cited || (row?.text && !row.rewound && row.role !== "ROLE_TOOL" && row.visibility === "VISIBILITY_NORMAL");
    const line = (row) => {
      const text = row === cited ? marked(row.text?.includes(quote) ? row.text : quote, quote, 300) : marked(row.text, "", 90);
      return h("p.line", { class: row !== cited && "faint" }, h("b", {}, row.role === "ROLE_USER" ? "You" : "Agent"), h("span.verbatim", {}, text));
    };
    put(lines, [before.messages[1], cited, next].filter(isShown).map(line));
    put(title, titleOf(session)).classList.add("clipped");
    about.append(h("span.faint.end", {}, time(cited.createdAt)));
  }, () => {});
  return h("div.card", {}, about, lines);
}

// Its own edits, and those that came of the same words: what it outdated, or what outdated it.
function versions(memoryId, changesets) {
  return changesets.flatMap((changeset) => {
    const own = changeset.edits.filter((edit) => edit.memoryId === memoryId && outcomeOf(edit) !== "REFUSED");
    const quotes = new Set(own.flatMap((edit) => edit.evidence?.map(({ quote }) => quote) ?? []));
    const isOutdating = (edit) => edit.opinion === "OPINION_NO_LONGER_TRUE" || edit.chore === "CHORE_SUPERSEDE";
    const isLinked = (edit) => edit.memoryId && outcomeOf(edit) !== "REFUSED" && (isOutdating(edit) || own.some(isOutdating)) && edit.evidence?.some(({ quote }) => quotes.has(quote));
    return changeset.edits.filter((edit) => own.includes(edit) || isLinked(edit)).map((edit) => h("li.card.edit", {}, editCard(edit, changeset)));
  });
}

export async function memory(element, memoryId, onChange) {
  const missing = (failure) => (failure.reason === "MEMORY_NOT_FOUND" ? {} : Promise.reject(failure));
  const [{ memory: now }, { changesets = [] }] = await Promise.all([
    read("knowledge.GetMemory", { memoryId }).catch(missing),
    read("knowledge.ListChangesets", { memoryId, pageSize: 30 }),
  ]);
  const redraw = (changed) => {
    onChange(memoryId, changed);
    return memory(element, memoryId, onChange);
  };
  const remove = () =>
    confirmRemoval("memory", Boolean(now), async (erase) => {
      await write("knowledge.DeleteMemory", { memoryId, erase, expectedVersion: now?.version });
      onChange(memoryId);
      location.hash = link("memories");
      toast(erase ? "Erased." : "Deleted.");
    });
  const history = changesets.length > 0 && [h("h3", {}, "Versions"), h("ul.stack", {}, versions(memoryId, changesets))];
  if (!now) {
    const about = history ? "This memory is not in use" : "There is no such memory";
    return put(element, backTo("memories", "Memories"), h("h2", {}, about), history && h("div.row", {}, button("Erase…", remove, "danger")), history);
  }
  const pin = async () => redraw((await write("knowledge.PutMemory", { memoryId, pinned: !now.pinned, expectedVersion: now.version })).memory);
  const sources = now.evidence?.filter(({ quote }) => quote) ?? [];
  return put(
    element,
    backTo("memories", "Memories"),
    h("h2.fact.verbatim", {}, now.content),
    h("p.row.faint", {}, now.pinned && h("span.tag.applied", {}, icon("pin"), "Pinned"), now.project && h("span.tag", {}, now.project), h("span", {}, provenance(now)), time(now.saidAt)),
    now.when && h("p.faint", {}, `Matters for: ${now.when}`),
    h("div.row", {}, button(now.pinned ? "Unpin" : "Pin", pin), button("Edit", () => editMemory(now, redraw)), button("Delete…", remove, "danger")),
    sources.length > 0 && [h("h3", {}, "Where it came from"), sources.map(source)],
    history,
  );
}
