// The stretch of a session's messages that is on screen. It reads further as the user scrolls, so its cost does not
// depend on the session's length.

import { read } from "./api.js";
import { button, h, put, toast } from "./dom.js";
import { Call, message, recalled } from "./messages.js";

const PAGE = 40;

export class Transcript {
  list = h("div.messages");
  // What follows the stored messages.
  tail = h("div.messages");
  earlier = button("Show earlier messages", () => this.#extend(true), "more");
  later = button("Show later messages", () => this.#extend(false), "more");
  column = h("div.column", {}, this.earlier, this.list, this.later, this.tail);
  element = h("section.scroll", { "aria-label": "Messages", tabindex: 0 }, this.column);
  last;
  #shown = new Map();
  #calls = new Map();
  #tokens = {};
  #follows = true;

  constructor(sessionId, signal, onEdit) {
    Object.assign(this, { sessionId, signal, onEdit });
    this.earlier.hidden = this.later.hidden = true;
    const { element } = this;
    let top = 0;
    element.addEventListener("scroll", () => {
      const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
      if (isAtEnd || element.scrollTop < top) this.#follows = isAtEnd && this.reachesEnd;
      top = element.scrollTop;
    });
    const resized = new ResizeObserver(() => this.#follows && (element.scrollTop = element.scrollHeight));
    [element, this.column].forEach((watched) => resized.observe(watched));
    const seen = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.click()), { root: element });
    [this.earlier, this.later].forEach((end) => seen.observe(end));
  }

  get reachesEnd() {
    return !this.#tokens.later;
  }

  call = (callId) => this.#calls.get(callId) ?? this.#calls.set(callId, new Call()).get(callId);

  // Shows the end, or what is around a message. Gives the event from which to watch.
  async load(startMessageId = "") {
    const [before, after] = await Promise.all([this.#page({ newestFirst: true, startMessageId }), startMessageId && this.#page({ startMessageId })]);
    this.#shown.clear();
    this.#calls.clear();
    this.last = undefined;
    this.#setTokens({ earlier: before.nextPageToken, later: after.nextPageToken });
    this.#follows = !startMessageId;
    put(this.list, this.#elements([...(before.messages ?? []).reverse(), ...(after.messages ?? [])], true));
    if (startMessageId) this.#reveal(startMessageId);
    else this.element.scrollTop = this.element.scrollHeight;
    return (after || before).eventSeq ?? "0";
  }

  add(row) {
    if (this.reachesEnd && (row.visibility ?? "VISIBILITY_NORMAL") === "VISIBILITY_NORMAL") this.list.append(...this.#elements([row], true));
  }

  // Something that is no message, in its place among them.
  note(element) {
    if (this.reachesEnd) this.list.append(element);
  }

  async goToEnd() {
    if (!this.reachesEnd) await this.load();
    this.#follows = true;
    this.element.scrollTop = this.element.scrollHeight;
  }

  // Only a list of messages says what a turn recalled.
  async showRecalled() {
    for (const row of (await this.#page({ newestFirst: true })).messages ?? []) {
      const place = this.#shown.get(row.messageId)?.querySelector(".recalled:empty");
      if (place) put(place, recalled(row.recalled));
    }
  }

  #page(request) {
    return read("sessions.ListMessages", { sessionId: this.sessionId, pageSize: PAGE, ...request }, { signal: this.signal });
  }

  #setTokens(tokens) {
    Object.assign(this.#tokens, tokens);
    this.earlier.hidden = !this.#tokens.earlier;
    this.later.hidden = this.reachesEnd;
    this.tail.hidden = !this.reachesEnd;
  }

  #elements(rows, areNewest) {
    const elements = [];
    for (const row of rows.filter(({ messageId }) => !this.#shown.has(messageId) && this.#shown.set(messageId, null))) {
      elements.push(message(this.sessionId, row, this.call, this.onEdit));
      this.#shown.set(row.messageId, elements.at(-1));
      if (areNewest) this.last = row;
    }
    return elements.filter(Boolean);
  }

  async #extend(newestFirst) {
    const side = newestFirst ? "earlier" : "later";
    const pageToken = this.#tokens[side];
    const { messages = [], nextPageToken } = await this.#page({ newestFirst, pageToken });
    if (pageToken !== this.#tokens[side]) return;
    const below = this.element.scrollHeight - this.element.scrollTop;
    this.#setTokens({ [side]: nextPageToken });
    if (!newestFirst) return this.list.append(...this.#elements(messages, true));
    this.list.prepend(...this.#elements(messages.reverse(), false));
    this.element.scrollTop = this.element.scrollHeight - below;
  }

  #reveal(messageId) {
    const element = this.#shown.get(messageId);
    if (!element) return toast("That message is from before a reset, or has been undone.");
    element.classList.add("sought");
    (element.querySelector("mark") ?? element).scrollIntoView({ block: "center" });
  }
}
