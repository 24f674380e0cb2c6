// A conversation. Whether anything is running is only ever taken from the server's row, and is unknown while the
// watch is down.

import { newId, once, read, stream, write } from "./api.js";
import { approvalCard } from "./approvals.js";
import { Composer } from "./composer.js";
import { button, check, counted, dialog, field, h, header, iconButton, link, put, toast } from "./dom.js";
import { editCard, outcomeOf, sentence } from "./edits.js";
import { markdown } from "./markdown.js";
import { output, thinking } from "./messages.js";
import { titleOf } from "./sidebar.js";
import { Transcript } from "./transcript.js";

// A connection can die without a sign, so the row is also asked for this often.
const CHECK_MS = 5000;
function isCommand({ text, attachments }) {
  const isOne = /^\/[a-z][\w-]*(\s|$)/.test(text);
  if (isOne && attachments.length) throw new Error("A command takes no files. Remove them, or send them with a message.");
  return isOne;
}
const changed = () => dispatchEvent(new Event("changed"));

export function chat(main, [sessionId, messageId], signal) {
  if (sessionId) new Chat(main, sessionId, signal).follow(messageId);
  else begin(main);
}

function modelPicker(chosen) {
  const select = h("select", { "aria-label": "Model", hidden: true });
  read("sessions.ListModels").then(({ models = [] }) => {
    put(select, models.map(({ name, isDefault }) => h("option", { selected: chosen ? name === chosen : isDefault }, name)));
    select.hidden = models.length < 2;
  }, () => {});
  return select;
}

// A new conversation is stored with its first prompt.
function begin(main) {
  const [sessionId, model, said] = [newId(), modelPicker(), h("div")];
  const send = async (prompt) => {
    if (isCommand(prompt)) {
      const done = await write("sessions.Exec", { sessionId, command: prompt.text, source: "web" });
      if (!done.sessionId && !done.runId) return void put(said, output(done.output ?? ""));
    } else {
      // An earlier prompt may have been refused after its session was made.
      await write("sessions.CreateSession", { sessionId, source: "web", model: model.value }).catch((failure) => {
        if (failure.reason !== "SESSION_EXISTS") throw failure;
      });
      await write("sessions.Submit", { sessionId, settings: { model: model.value }, ...prompt });
    }
    location.hash = link("chat", sessionId);
    changed();
  };
  const composer = new Composer("", { send });
  const greeting = h("div.empty", {}, h("h2", {}, "What's on your mind?"), h("p", {}, "What lasts is learned, with the words that it came from."));
  put(main, header("New conversation", model), h("div.start", {}, greeting, composer.element, said));
  composer.text.focus();
}

class Chat {
  #row = {};
  #partial = { text: "", reasoning: "" };
  #approvals = new Map();
  // The last event that is on screen.
  #cursor;
  #connection;
  // The event at which it was last marked as read.
  #readAt;
  #isLive = false;
  #title = h("h1.clipped");
  #notice = h("div.notice", { role: "status" });
  #thought = h("div");
  #reply = h("div.prose");
  #questions = h("div.messages");
  #status = h("div.status", { role: "status" });
  #actions = h("div.row");

  constructor(main, sessionId, signal) {
    Object.assign(this, { sessionId, signal });
    const attachmentsOf = (row) => (row.parts ?? []).flatMap(({ attachment }) => (attachment ? [{ name: attachment.name, sha256: attachment.sha256 }] : []));
    this.transcript = new Transcript(sessionId, signal, (row) => this.composer.fill(row.text ?? "", attachmentsOf(row), row));
    this.composer = new Composer(sessionId, { send: (prompt, edited) => this.#send(prompt, edited), stop: () => this.#write("Cancel") });
    put(this.transcript.tail, h("div.assistant", {}, this.#thought, this.#reply), this.#questions, this.#status, this.#actions);
    const refine = button("Refine", () => this.transcript.goToEnd().then(() => this.#write("Refine")));
    refine.title = "Learn from this conversation now";
    const top = header(this.#title, refine, iconButton("more", "Conversation settings", () => this.#settings()));
    put(main, top, this.#notice, this.transcript.element, h("div.dock", {}, this.composer.element));
    if (!matchMedia("(pointer: coarse)").matches) this.composer.text.focus();

    const timer = setInterval(() => (this.#mayRest ? this.#connection.abort() : this.#isLive && this.#check()), CHECK_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    // A tab that nobody sees gives its connection back.
    document.addEventListener("visibilitychange", () => document.hidden && this.#connection?.abort(), { signal });
  }

  // Without TLS a browser has six connections for all its windows. So an idle one in the background only looks now and then.
  get #mayRest() {
    return this.#isLive && !document.hasFocus() && !this.#row.activeRunId;
  }

  async follow(messageId) {
    while (!this.signal.aborted) {
      try {
        if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
        this.#cursor ??= await this.transcript.load(messageId);
        messageId = "";
        this.#connection = new AbortController();
        const signal = AbortSignal.any([this.signal, this.#connection.signal]);
        for await (const item of stream("sessions.Watch", { sessionId: this.sessionId, afterSeq: this.#cursor }, { signal })) {
          await this.#hear(item);
          if (item.caughtUp && this.#mayRest) this.#connection.abort();
        }
      } catch (failure) {
        if (failure.reason === "MESSAGE_NOT_FOUND") messageId = "";
        else if (failure.name !== "AbortError" && !failure.isTransient && failure.reason !== "OVERLOADED") return this.#lose(failure.message);
      }
      if (this.signal.aborted) return;
      if (!this.#mayRest) this.#lose(document.hidden ? "" : "The connection is lost. Reconnecting…");
      await new Promise((resolve) => {
        const signal = AbortSignal.timeout(this.#mayRest ? CHECK_MS : 500);
        signal.onabort = resolve;
        addEventListener("focus", resolve, { signal });
      });
    }
  }

  #lose(why) {
    this.#isLive = false;
    put(this.#notice, why);
    this.#draw();
  }

  async #hear({ snapshot, event, caughtUp, cursorReset, textDelta, reasoningDelta, retryWait, toolProgress }) {
    if (snapshot) {
      const isAnother = this.#row.createdAt && this.#row.createdAt !== snapshot.session.createdAt;
      [this.#isLive, this.#row] = [false, snapshot.session];
      this.#approvals = new Map(snapshot.approvals?.map((open) => [open.approvalId, this.#approvals.get(open.approvalId) ?? approvalCard(open)]));
      this.#setPartial(snapshot.partialReply);
      if (isAnother) await this.transcript.load();
    } else if (caughtUp) {
      this.#isLive = true;
      put(this.#notice);
      this.#draw();
      this.#explainSilence();
    } else if (cursorReset) {
      this.#cursor = cursorReset.seq ?? "0";
      await this.transcript.load();
    } else if (event) {
      await this.#apply(event);
      this.#cursor = event.seq;
      if (this.#isLive) this.#applyLive(event);
    } else if (textDelta || reasoningDelta) {
      const { text, reasoning } = this.#partial;
      if ((textDelta ?? reasoningDelta).runId !== this.#row.activeRunId) return;
      this.#setPartial({ text: text + (textDelta?.text ?? ""), reasoning: reasoning + (reasoningDelta?.text ?? "") });
    } else if (retryWait) {
      toast(`Trying again: ${retryWait.cause?.message}`);
    } else if (toolProgress) {
      this.transcript.call(toolProgress.callId).progressed(toolProgress);
    }
  }

  // What an event adds to the record, also one that is replayed.
  async #apply({ messageAdded, historyChanged, runEnded, reviewSummary }) {
    if (messageAdded) this.transcript.add(messageAdded);
    if (historyChanged && historyChanged.cause !== "HISTORY_CAUSE_COMPACTION") await this.transcript.load();
    if (reviewSummary && (reviewSummary.changesetId || !reviewSummary.automatic)) this.#showReview(reviewSummary);
    if (runEnded?.kind === "RUN_KIND_TURN") {
      this.#showEnding(runEnded);
      this.transcript.showRecalled().catch(() => {});
    } else if (["RUN_KIND_ASIDE", "RUN_KIND_BACKGROUND", "RUN_KIND_COMPACTION"].includes(runEnded?.kind)) {
      this.transcript.note(h("div.card", {}, markdown(runEnded.error?.message ?? runEnded.text ?? "")));
    }
  }

  // What it changes of the present, which a snapshot has already said for a replayed one.
  #applyLive({ seq, messageAdded, runStarted, runEnded, approvalRequested, approvalResolved }) {
    if (messageAdded?.role === "ROLE_ASSISTANT" || (runEnded ?? runStarted)?.runId === (this.#row.activeRunId ?? "")) this.#setPartial();
    if (approvalRequested) this.#approvals.set(approvalRequested.approvalId, approvalCard(approvalRequested));
    if (approvalResolved) this.#approvals.delete(approvalResolved.approvalId);
    // The deltas that follow cannot wait for the row.
    if (runStarted?.kind === "RUN_KIND_TURN") this.#row = { ...this.#row, eventSeq: seq, activeRunId: runStarted.runId };
    this.#draw();
    if (!messageAdded) this.#check().then(changed);
  }

  async #check() {
    const asked = once("sessions.GetSession", { sessionId: this.sessionId }, { signal: AbortSignal.timeout(2 * CHECK_MS) });
    const row = await asked.then(({ session }) => session, () => this.#connection.abort());
    if (!row || Number(row.eventSeq ?? 0) < Number(this.#row.eventSeq ?? 0)) return;
    // A row that is ahead of the watch is taken when that has caught up. If it does not, it is dead.
    if (Number(row.eventSeq ?? 0) > Number(this.#cursor)) {
      const cursor = this.#cursor;
      return void setTimeout(() => this.#cursor === cursor && this.#connection.abort(), CHECK_MS);
    }
    this.#row = row;
    if (!row.activeRunId) this.#setPartial();
    this.#draw();
  }

  #setPartial({ text = "", reasoning = "" } = {}) {
    if (!reasoning || !this.#thought.firstChild) put(this.#thought, reasoning && thinking(reasoning));
    else if (reasoning !== this.#partial.reasoning) put(this.#thought.firstChild.lastChild, reasoning);
    // An empty reply gets a new element, which no rendering that is still on its way can fill.
    if (!text) this.#reply.replaceWith((this.#reply = h("div.prose")));
    else if (text !== this.#partial.text) markdown(text, this.#reply);
    this.#partial = { text, reasoning };
  }

  #draw() {
    const { activeRunId, activeReviewId, queuedCount, messageCount } = this.#row;
    const [isBusy, open] = [this.#isLive && Boolean(activeRunId), this.#isLive ? [...this.#approvals.values()] : []];
    put(this.#title, titleOf(this.#row));
    if (this.#row.unread && this.#isLive && document.hasFocus() && this.#readAt !== this.#row.eventSeq) {
      this.#readAt = this.#row.eventSeq;
      this.#write("UpdateSession", { unread: false }).catch(() => {});
    }
    document.title = `${this.#row.title || "Conversation"} · Afterword`;
    if (open.length !== this.#questions.childElementCount || open.some((card) => !card.isConnected)) put(this.#questions, open);
    const doing = open.length ? "" : isBusy ? "Replying" : this.#isLive && activeReviewId ? "Reviewing the conversation" : "";
    const status = doing && `${doing}${queuedCount ? `, with ${counted(queuedCount, "message")} waiting` : ""}`;
    if (status !== this.#status.textContent) put(this.#status, status && [h("span.dot"), status]);
    this.composer.stop.hidden = !isBusy;
    const canUndo = this.#isLive && !isBusy && Boolean(messageCount);
    if (canUndo !== this.#actions.hasChildNodes()) {
      put(this.#actions, canUndo && [button("Retry", () => this.#rewrite("Retry"), "quiet"), button("Undo", () => this.#undo(), "quiet")]);
    }
  }

  #showEnding({ runId, error, state, warnings = [] }) {
    if (runId === this.explained) return;
    this.explained = runId;
    const why = error?.message ?? (state === "RUN_STATE_INTERRUPTED" && "this turn was interrupted, by a newer prompt or because the server stopped");
    if (why) this.transcript.note(h("p.card.problem", {}, sentence(why)));
    warnings.forEach(({ message }) => this.transcript.note(h("p.faint", {}, message)));
  }

  // A turn that failed before the page was opened has left no event to show.
  async #explainSilence() {
    const { last } = this.transcript;
    if (this.#row.activeRunId || !last || (last.role === "ROLE_ASSISTANT" && !last.interrupted)) return;
    const { runs = [] } = await read("sessions.ListRuns", { sessionId: this.sessionId, pageSize: 5 }, { signal: this.signal });
    const turn = runs.find(({ kind }) => kind === "RUN_KIND_TURN");
    if (turn?.endedAt && last === this.transcript.last) this.#showEnding(turn);
  }

  async #showReview({ text, changesetId }) {
    const card = h("section.card.review", { "aria-label": "What was learned" }, h("p.verbatim", {}, text));
    this.transcript.note(card);
    if (!changesetId) return;
    const { changeset } = await read("knowledge.GetChangeset", { changesetId }, { signal: this.signal });
    const waits = (edit) => outcomeOf(edit) === "PENDING" && h("a", { href: link("inbox") }, "Decide in the inbox");
    put(card, h("h2", {}, "What was learned"), changeset.edits.map((edit) => h("div.edit", {}, editCard(edit, changeset, waits(edit)))));
  }

  #write(method, request = {}) {
    return write(`sessions.${method}`, { sessionId: this.sessionId, ...request });
  }

  // A change of history, which is made only to the history that is on screen.
  async #rewrite(method, request = {}) {
    const done = await this.#write(method, { expectedRevision: this.#row.revision ?? "0", ...request });
    const { restoredFiles = [], conflicts = [], irreversibleCalls = [] } = done;
    done.files = [
      restoredFiles.length > 0 && `Put back: ${restoredFiles.join(", ")}`,
      conflicts.length > 0 && `Left alone, because they have changed since: ${conflicts.join(", ")}`,
      ...irreversibleCalls.map(({ summary, why }) => `Still stands: ${summary} (${why})`),
    ].filter(Boolean);
    put(this.#notice, done.files.join(". "));
    return done;
  }

  async #undo() {
    const { prefill = "", prefillAttachments = [], withdrawnChangesetIds } = await this.#rewrite("Undo");
    const isFilled = !this.composer.text.value;
    if (isFilled) this.composer.fill(prefill, prefillAttachments.map(({ name, sha256 }) => ({ name, sha256 })));
    const redo = button("Redo", async () => {
      await this.#rewrite("Redo");
      if (isFilled && this.composer.text.value === prefill) this.composer.fill("");
    });
    toast(withdrawnChangesetIds ? "Undone, with what was learned from it." : "Undone.", redo);
  }

  async #send(prompt, edited) {
    await this.transcript.goToEnd();
    if (edited) return void (await this.#rewrite("EditTurn", { ...prompt, messageId: edited.messageId, dropAttachments: true }));
    if (!isCommand(prompt)) return void (await this.#write("Submit", prompt));
    const done = await this.#write("Exec", { command: prompt.text, requestId: prompt.requestId });
    if (done.output) this.transcript.note(output(done.output));
    if (done.sessionId) location.hash = link("chat", done.sessionId);
    return done.prefill;
  }

  #settings() {
    const row = this.#row;
    const [title, model] = [h("input", { value: row.title }), modelPicker(row.model)];
    const [pinned, archived] = [row.pinned, row.archived].map((checked) => h("input", { type: "checkbox", checked }));
    const remove = button("Delete this conversation…", () => (shown.close(), this.#delete()), "danger");
    const content = [field("Title", title), field("Model", model), check("Pinned", pinned), check("Archived", archived), h("div", {}, remove)];
    const shown = dialog("Conversation", content, "Save", async () => {
      await this.#write("UpdateSession", { title: title.value === (row.title ?? "") ? undefined : title.value, pinned: pinned.checked, archived: archived.checked });
      if (model.value && model.value !== row.model) await this.#write("SetModel", { model: model.value });
    });
  }

  #delete() {
    const forget = h("input", { type: "checkbox" });
    const content = [h("p", {}, "Its messages are erased for good. A fork, such as a chat app makes when you regenerate or edit, keeps its own copy."), check("Also erase what was learned from it alone", forget)];
    dialog("Delete this conversation?", content, "Delete", async () => {
      await this.#write("DeleteSession", { forget: forget.checked });
      location.hash = "#/";
      changed();
    }, "danger");
  }
}
