// The edits that wait for the user, and the history of all the others.

import { read, write } from "./api.js";
import { button, dialog, empty, h, header, link, paged, put, toast } from "./dom.js";
import { editCard, outcomeOf } from "./edits.js";

const KEYS = [["j", "next"], ["k", "previous"], ["a", "approve"], ["r", "reject"], ["u", "take back"]];
// For each outcome, its buttons: a label, a key, and the RPC.
const RULINGS = {
  PENDING: [["Reject", "r", "Reject"], ["Approve", "a", "Approve"]],
  APPLIED: [["Revert", "u", "Revert"]],
  REJECTED: [["Approve after all", "u", "Approve"]],
  REVERTED: [["Apply again", "u", "Approve"]],
};

// A ruling on one edit of a split or a merge is on all of them, so a changeset's cards are drawn together.
function cardsOf(changeset, isShown) {
  const { changesetId } = changeset;
  const cards = new Map(changeset.edits.filter(isShown).map((edit) => [edit.editId, h("li.card.edit", { tabindex: -1 })]));
  const rule = async (verb, editId, force) => {
    const { overlaps } = await write(`knowledge.${verb}Changeset`, { changesetId, editIds: [editId], force });
    if (overlaps) toast("A later change has built on this one, and stays as it is.");
    const [card, wasWaiting] = [cards.get(editId), cards.get(editId).classList.contains("waiting")];
    draw((await read("knowledge.GetChangeset", { changesetId })).changeset);
    let next = card;
    while (wasWaiting && next && !next.classList.contains("waiting")) next = next.nextElementSibling;
    (next ?? card).focus();
    dispatchEvent(new Event("changed"));
  };
  const ruling = ({ editId }, [label, key, verb]) => {
    const force = () => dialog("Apply it anyway?", h("p", {}, "The item has changed since this diff was made, and that change would be lost."), "Apply", () => rule(verb, editId, true));
    const onConflict = (failure) => (verb === "Approve" && failure.reason === "KNOWLEDGE_CONFLICT" ? force() : Promise.reject(failure));
    const element = button(label, () => rule(verb, editId).catch(onConflict), key === "a" ? "primary" : "plain");
    element.setAttribute("aria-keyshortcuts", key);
    return element;
  };
  const draw = (now) => {
    for (const edit of now.edits.filter(({ editId }) => cards.has(editId))) {
      const buttons = RULINGS[outcomeOf(edit)]?.map((one) => ruling(edit, one));
      put(cards.get(edit.editId), editCard(edit, now, buttons)).classList.toggle("waiting", outcomeOf(edit) === "PENDING");
    }
  };
  draw(changeset);
  return [...cards.values()];
}

// The keys act on the card that has the focus, and nowhere else.
function onkeydown(event) {
  const card = event.target.closest("li.edit");
  if (!card || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: card.nextElementSibling, k: card.previousElementSibling }[event.key];
  if (step) step.focus();
  else if (!event.repeat) [...card.querySelectorAll("button")].find((one) => one.getAttribute("aria-keyshortcuts") === event.key)?.click();
}

export function inbox(main, [tab], signal) {
  const pendingOnly = tab !== "history";
  const fetchPage = async (pageToken) => {
    const { changesets = [], nextPageToken } = await read("knowledge.ListChangesets", { pageSize: 20, pageToken, pendingOnly }, { signal });
    const cards = changesets.flatMap((changeset) => cardsOf(changeset, (edit) => !pendingOnly || outcomeOf(edit) === "PENDING"));
    if (!pageToken) requestAnimationFrame(() => cards[0]?.focus({ preventScroll: true }));
    return [cards, nextPageToken];
  };
  const tabLink = (label, href, isCurrent) => h("a", { href, "aria-current": isCurrent && "page" }, label);
  const tabs = h("nav.tabs", { "aria-label": "Inbox" }, tabLink("Waiting", link("inbox"), pendingOnly), tabLink("History", link("inbox", "history"), !pendingOnly));
  const none = pendingOnly ? empty("Nothing is waiting", "What the agent is unsure of comes here, for you to decide.") : empty("No changes yet", "Each change to a memory or a skill will be listed here.");
  const keys = h("p.keys.faint", {}, KEYS.map(([key, does]) => h("span", {}, h("kbd", {}, key), does)));
  put(main, header("Inbox", tabs), h("div.scroll", {}, h("div.column.stack", {}, keys, paged(h("ul.stack", { onkeydown }), fetchPage, none))));
}
