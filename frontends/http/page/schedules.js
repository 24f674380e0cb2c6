// The prompts that are sent later.

import { read, write } from "./api.js";
import { button, dialog, empty, field, h, header, link, marked, paged, put } from "./dom.js";
import { sentence } from "./edits.js";
import { titleOf } from "./sidebar.js";

const moments = new Intl.DateTimeFormat([], { weekday: "short", year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" });
const moment = (stamp) => h("time", { datetime: stamp }, moments.format(new Date(stamp)));
const OUTCOMES = { QUEUED: "waiting to start", RUNNING: "running", COMPLETED: "done", FAILED: "failed", CANCELLED: "cancelled", INTERRUPTED: "interrupted" };

// As an input of the type `datetime-local` has it.
function localText(stamp) {
  const date = new Date(stamp);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

async function edit(old, then) {
  const { sessions = [] } = await read("sessions.ListSessions", { pageSize: 50 });
  const named = sessions.map((session) => [session.sessionId, titleOf(session).slice(0, 60)]);
  const places = new Map([["", "A new one each time"], ...(old.sessionId ? [[old.sessionId, old.sessionId]] : []), ...named]);
  const prompt = h("textarea", { rows: 3, required: true }, old.prompt);
  const at = h("input", { type: "datetime-local", value: old.at && localText(old.at), oninput: () => (cron.value = "") });
  const cron = h("input", { value: old.cron, placeholder: "0 9 * * MON-FRI", oninput: () => (at.value = "") });
  const zone = h("input", { value: old.timeZone ?? moments.resolvedOptions().timeZone, required: true });
  const session = h("select", {}, [...places].map(([value, label]) => h("option", { value, selected: value === old.sessionId }, label)));
  const content = [
    field("Prompt", prompt),
    field("Once, at", at, "By this device's clock."),
    field("Or regularly", cron, "Minute, hour, day of the month, month and day of the week."),
    field("Time zone of a regular one", zone),
    field("Conversation", session),
  ];
  dialog(old.scheduleId ? "Edit the schedule" : "New schedule", content, "Save", async () => {
    if (!at.value && !cron.value) throw new Error("Say when: once, or regularly.");
    const isAsBefore = at.value === at.defaultValue && cron.value === cron.defaultValue && old.scheduleId;
    const when = isAsBefore ? {} : at.value ? { at: new Date(at.value).toISOString() } : { cron: cron.value };
    const request = { scheduleId: old.scheduleId, prompt: prompt.value, timeZone: zone.value, sessionId: session.value, ...when };
    then((await write(`schedules.${old.scheduleId ? "Update" : "Create"}Schedule`, request)).schedule);
  });
}

function card(schedule, element = h("li.card")) {
  const { scheduleId, prompt, cron, at, timeZone, sessionId, paused, pauseReason, nextAt, lastFiring: last } = schedule;
  const redraw = (now) => card(now, element).querySelector("button").focus();
  const toggle = async () => redraw((await write("schedules.UpdateSchedule", { scheduleId, paused: !paused })).schedule);
  const remove = () =>
    dialog("Delete this schedule?", h("p", {}, "What it has sent stays."), "Delete", async () => {
      await write("schedules.DeleteSchedule", { scheduleId });
      element.remove();
    }, "danger");
  const outcome = last && OUTCOMES[last.state.replace("RUN_STATE_", "")];
  return put(
    element,
    h("p.verbatim", {}, marked(prompt, "", 150)),
    sessionId && h("p.faint", {}, "Sent to ", h("a", { href: link("chat", sessionId) }, "an existing conversation")),
    h("p.row.faint", {}, cron ? h("span", {}, h("code", {}, cron), ` in ${timeZone}.`) : h("span", {}, "Once, ", moment(at)), paused && h("span.tag", {}, "Paused"), cron && nextAt && h("span", {}, "Next: ", moment(nextAt))),
    last && h("p.faint", {}, "Last: ", h("a", { href: link("chat", last.sessionId) }, moment(last.firedAt)), `, ${outcome}`),
    pauseReason ? h("p.problem", {}, `It has paused itself, since ${pauseReason}`) : last?.error && h("p.problem", {}, sentence(last.error.message)),
    h("div.row", {}, (paused || nextAt) && button(paused ? "Resume" : "Pause", toggle), button("Edit", () => edit(schedule, redraw)), button("Delete…", remove, "danger")),
  );
}

export function schedules(main, _, signal) {
  const results = h("div.column");
  const fetchPage = async (pageToken) => {
    const page = await read("schedules.ListSchedules", { pageSize: 50, pageToken }, { signal });
    return [(page.schedules ?? []).map((schedule) => card(schedule)), page.nextPageToken];
  };
  const list = () => put(results, paged(h("ul.stack"), fetchPage, empty("Nothing is scheduled", "Make a schedule here, or ask the agent to remind you.")));
  put(main, header("Schedules", button("New schedule", () => edit({}, list))), h("div.scroll", {}, results));
  list();
}
