// The memories: a list that is read a page at a time, beside the one that is open.

import { read } from "./api.js";
import { button, check, counted, debounced, empty, h, header, icon, link, paged, put, time } from "./dom.js";
import { editMemory, memory } from "./memory.js";

const ALL = "all";

export const listed = (href, ...content) => h("li", {}, h("a", { href, "aria-current": href === location.hash && "true" }, content));

function row({ memoryId, content, pinned, project, saidAt }) {
  const about = h("span.row.faint", {}, pinned && h("span.tag.applied", {}, icon("pin"), "Pinned"), project && h("span.tag", {}, project), time(saidAt));
  return listed(link("memories", memoryId), h("span.lines", {}, content), about);
}

// A list and a detail, of which a phone shows one. `open` fills the detail for a name. Gives what follows the address.
export function panes(main, top, list, open, placeholder) {
  const detail = h("section.detail.scroll", { "aria-label": "Details", tabindex: 0 });
  const both = h("div.panes", {}, h("div.list", {}, list), detail);
  put(main, top, both);
  return ([name]) => {
    both.classList.toggle("open", Boolean(name));
    both.querySelectorAll(".items a").forEach((anchor) => (anchor.ariaCurrent = anchor.hash === location.hash ? "true" : null));
    const content = h("div.stack");
    put(detail, name ? content : placeholder).scrollTop = 0;
    if (!name) return;
    detail.focus();
    open(content, name).catch((failure) => put(content, h("p.problem", {}, failure.message)));
  };
}

export function memories(main, address, signal) {
  const [results, total] = [h("div.scroll"), h("span.faint")];
  const call = (name, request) => read(name, request, { signal });
  const fetchPage = async (pageToken) => {
    const project = projects.value === ALL ? undefined : projects.value.slice(1);
    if (!query.value.trim()) {
      const page = await call("knowledge.ListMemories", { pageSize: 50, pageToken, newestFirst: true, project, pinnedOnly: pinned.checked });
      return [(page.memories ?? []).map(row), page.nextPageToken];
    }
    const { hits = [] } = await call("knowledge.Recall", { query: query.value, kinds: ["RECALL_KIND_MEMORY"], limit: 100, project });
    const fits = (hit) => (project === undefined || (hit.project ?? "") === project) && (hit.pinned || !pinned.checked);
    return [hits.filter(fits).map((hit) => row({ ...hit, content: hit.text }))];
  };
  const list = () => {
    const isFiltered = query.value.trim() || pinned.checked || projects.value !== ALL;
    const none = isFiltered ? empty("Nothing found", "Try other words, or another project.") : empty("No memories yet", "Talk to the agent, and then press Refine.");
    put(results, paged(h("ul.items"), fetchPage, none));
  };
  const count = async () => {
    const { memoryCounts = {} } = await call("profiles.GetStatistics");
    const option = ([name, many]) => h("option", { value: `:${name}`, selected: projects.value === `:${name}` }, `${name || "No project"} (${Number(many).toLocaleString()})`);
    put(projects, h("option", { value: ALL }, "All projects"), Object.entries(memoryCounts).sort().map(option));
    put(total, counted(Object.values(memoryCounts).reduce((sum, many) => sum + Number(many), 0), "memory", "memories"));
  };
  // After a change the list keeps its place.
  const onChange = (memoryId, now) => {
    const shown = [...results.querySelectorAll("a")].find((anchor) => anchor.hash === link("memories", memoryId))?.parentElement;
    if (shown) shown.replaceWith(...(now ? [row(now)] : []));
    else list();
    count();
  };

  const query = h("input.wide", { type: "search", "aria-label": "Search memories", placeholder: "Search memories", oninput: debounced(list) });
  const projects = h("select.grow", { "aria-label": "Project", onchange: list }, h("option", { value: ALL }, "All projects"));
  const pinned = h("input", { type: "checkbox", onchange: list });
  const add = button([icon("plus"), "Add"], () => editMemory({}, (added) => (onChange(), (location.hash = link("memories", added.memoryId)))));
  const filters = h("div.filters", { role: "search" }, query, h("div.row", {}, projects, check("Pinned", pinned)));
  const placeholder = empty("Every memory has a source", "Choose one to see the words that it came from, and its earlier versions.");
  const follow = panes(main, header("Memories", total, add), [filters, results], (element, id) => memory(element, id, onChange), placeholder);
  list();
  count();
  follow(address);
  return follow;
}
