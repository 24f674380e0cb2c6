// The skills, beside the one that is open.

import { read, write } from "./api.js";
import { button, counted, debounced, dialog, empty, field, h, header, link, paged, put, time, toast } from "./dom.js";
import { markdown } from "./markdown.js";
import { listed, panes } from "./memories.js";
import { backTo, confirmRemoval, provenance, source } from "./memory.js";

const row = (name, description) => listed(link("skills", name), h("strong", {}, name), h("span.lines.faint", {}, description));

async function edit(name, then) {
  // PutSkill replaces all of a skill, so its files have to go with it.
  const { skill: old } = await read("knowledge.GetSkill", { name, whole: true });
  const [description, body] = [h("textarea", { rows: 2, required: true }, old.description), h("textarea.code", { rows: 14 }, old.body)];
  dialog(`Edit ${name}`, [field("What it is for", description), field("Instructions", body)], "Save", async () => {
    await write("knowledge.PutSkill", { skill: { ...old, description: description.value, body: body.value }, expectedVersion: old.version });
    then();
  });
}

async function skill(element, name, onChange, version = 0, latest = 0) {
  const { skill: shown } = await read("knowledge.GetSkill", { name, version });
  latest ||= shown.version;
  const remove = () =>
    confirmRemoval("skill", true, async (erase) => {
      await write("knowledge.DeleteSkill", { name, erase, expectedVersion: latest });
      onChange();
      location.hash = link("skills");
      toast(erase ? "Erased." : "Deleted.");
    });
  const numbers = Array.from({ length: Math.min(latest, 50) }, (_, back) => latest - back);
  const onchange = ({ target }) => skill(element, name, onChange, Number(target.value), latest);
  const versions = h("select", { "aria-label": "Version", onchange }, numbers.map((value) => h("option", { value, selected: value === shown.version }, `Version ${value}`)));
  const sources = shown.evidence?.filter(({ quote }) => quote) ?? [];
  put(
    element,
    backTo("skills", "Skills"),
    h("h2.fact", {}, name),
    h("p", {}, shown.description),
    h("p.row.faint", {}, h("span", {}, `${provenance(shown)}, used ${counted(shown.useCount ?? 0, "time")}`), time(shown.updatedAt)),
    h("div.row", {}, button("Edit", () => edit(name, () => (onChange(), skill(element, name, onChange)))), button("Delete…", remove, "danger"), latest > 1 && versions),
    h("div.card", {}, markdown(shown.body ?? "")),
    shown.files && [h("h3", {}, "Files"), h("ul", {}, shown.files.map(({ path }) => h("li", {}, h("code", {}, path))))],
    sources.length > 0 && [h("h3", {}, "Where it came from"), sources.map(source)],
  );
}

export function skills(main, address, signal) {
  const results = h("div.scroll");
  const fetchPage = async (pageToken) => {
    if (query.value.trim()) {
      const { hits = [] } = await read("knowledge.Recall", { query: query.value, kinds: ["RECALL_KIND_SKILL"], limit: 50 }, { signal });
      return [hits.map((hit) => row(hit.skillName, hit.text))];
    }
    const page = await read("knowledge.ListSkills", { pageSize: 50, pageToken }, { signal });
    return [(page.skills ?? []).map((one) => row(one.name, one.description)), page.nextPageToken];
  };
  const list = () => put(results, paged(h("ul.items"), fetchPage, empty("No skills here", "Teach the agent the steps of a job, and then press Refine.")));
  const query = h("input.wide", { type: "search", "aria-label": "Search skills", placeholder: "Search skills", oninput: debounced(list) });
  const placeholder = empty("How you want things done", "Choose a skill to read it.");
  const follow = panes(main, header("Skills"), [h("div.filters", { role: "search" }, query), results], (element, name) => skill(element, name, list), placeholder);
  list();
  follow(address);
  return follow;
}
