// The box in which a prompt is written. It keeps a prompt until the server has it.

import { newId } from "./api.js";
import { action, button, h, icon, iconButton, put } from "./dom.js";

// What has been typed and not sent, by session.
const drafts = new Map();

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(",").at(-1) });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export class Composer {
  text = h("textarea", { rows: 1, "aria-label": "Message", placeholder: "Write a message" });
  #chips = h("div.row");
  #files = [];
  // The message that the prompt is to replace.
  #edited;
  // So that a prompt whose answer was lost is taken only once, if it is sent again as it was.
  #requestId = newId();

  // `send` takes the prompt, and `stop` ends the running turn.
  constructor(draftKey, { send, stop }) {
    const { text } = this;
    const attach = action(async ({ files }) => this.#change([...this.#files, ...(await Promise.all([...files].map(encoded)))]));
    const take = (event, source) => source.files.length && attach({ files: source.files, preventDefault: () => event.preventDefault() });
    const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: (event) => take(event, picker) });
    const submit = action(async () => {
      if (!text.value.trim() && !this.#files.length) return;
      text.readOnly = true;
      try {
        const prefill = await send({ text: text.value, attachments: this.#files, requestId: this.#requestId }, this.#edited);
        drafts.delete(draftKey);
        this.fill(prefill ?? "");
      } finally {
        text.readOnly = false;
      }
    });
    text.value = drafts.get(draftKey) ?? "";
    text.addEventListener("input", () => {
      drafts.set(draftKey, text.value);
      this.#requestId = newId();
    });
    text.addEventListener("paste", (event) => take(event, event.clipboardData));
    text.addEventListener("keydown", (event) => {
      // A phone's keyboard has no Shift+Enter.
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches) submit(event);
      if (event.key === "Escape" && this.#edited) this.fill("");
      else if (event.key === "Escape" && !this.stop.hidden) this.stop.click();
    });

    this.stop = iconButton("stop", "Stop the reply", stop);
    this.stop.classList.add("stop");
    this.stop.hidden = true;
    const browse = iconButton("clip", "Attach files", () => Object.assign(picker, { value: "" }).click());
    this.element = h(
      "form.composer",
      { onsubmit: submit, ondragover: (event) => event.preventDefault(), ondrop: (event) => take(event, event.dataTransfer) },
      this.#chips,
      h("div.entry", {}, browse, picker, text, this.stop, h("button.square.primary", { "aria-label": "Send", title: "Send" }, icon("send"))),
    );
  }

  fill(text, files = [], edited = undefined) {
    this.text.value = text;
    this.#edited = edited;
    this.#change(files);
    this.text.focus();
  }

  #change(files) {
    [this.#files, this.#requestId] = [files, newId()];
    const chip = (file) => {
      const element = button([file.name || "File", icon("close")], () => this.#change(files.filter((other) => other !== file)), "chip");
      element.ariaLabel = `Remove ${file.name || "the file"}`;
      return element;
    };
    const editing = this.#edited && [h("span.faint.grow", {}, "Editing: this replaces that message and all after it."), button("Cancel", () => this.fill(""), "quiet")];
    put(this.#chips, editing, files.map(chip));
  }
}
