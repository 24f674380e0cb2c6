// Elements, made from values. A string always becomes text.

const ICONS = {
  plus: "M12 5v14M5 12h14",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM20 20l-4-4",
  memory: "M7 4h10v16l-5-4-5 4z",
  skill: "M13 3 5 14h6l-1 7 8-11h-6z",
  inbox: "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2h4l1-2h5",
  clock: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
  chart: "M5 20v-8M12 20V5M19 20v-11",
  menu: "M4 7h16M4 12h16M4 17h16",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  clip: "M19 11l-7 7a4.5 4.5 0 0 1-6.4-6.400l7.5-7.500a3 3 0 0 1 4.3 4.300l-7.4 7.400a1.5 1.5 0 0 1-2.2-2.200l6.7-6.6",
  close: "M6 6l12 12M18 6 6 18",
  back: "M15 5l-7 7 7 7",
  more: "M5 11.500v1M12 11.500v1M19 11.500v1",
  pin: "M9 4h6l-1 6 3 4H7l3-4zM12 14v6",
};

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

// Replaces an element's children. Those that are false or missing are left out.
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// `name` is a tag with its classes, such as `p.faint`.
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export function toast(text, ...actions) {
  const element = h("div.toast", { onclick: () => element.remove() }, h("span", {}, text), actions);
  put(document.getElementById("toasts"), element);
  setTimeout(() => element.remove(), actions.length ? 12_000 : 7000);
}

export function report(failure) {
  if (failure.name !== "AbortError") toast(failure.message);
}

// A handler that runs once at a time, and tells the user if it fails.
export function action(work) {
  let isRunning = false;
  return async (event) => {
    event?.preventDefault();
    if (isRunning) return;
    isRunning = true;
    try {
      await work(event);
    } catch (failure) {
      report(failure);
    } finally {
      isRunning = false;
    }
  };
}

export const button = (label, work, kind = "plain") => h(`button.${kind}`, { type: "button", onclick: action(work) }, label);

export const iconButton = (name, label, work) =>
  h("button.square", { type: "button", "aria-label": label, title: label, onclick: action(work) }, icon(name));

export const field = (label, control, hint) => h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));

export const check = (label, control) => h("label.check", {}, control, label);

export const empty = (title, text) => h("div.empty", {}, h("h2", {}, title), h("p", {}, text));

// Stays open if `submit` fails, so that nothing typed is lost.
export function dialog(title, content, label, submit, kind = "primary") {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = action(() => submit().then(() => element.close(), (failure) => put(problem, failure.message)));
  const buttons = h("div.row.end", {}, button("Cancel", () => element.close()), h(`button.${kind}`, {}, label));
  const form = h("form", { onsubmit }, h("h2", {}, title), content, problem, buttons);
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, form);
  document.body.append(element);
  element.showModal();
  return element;
}

// The top of a view. On a phone it has the button that opens the sidebar.
export function header(title, ...rest) {
  const menu = iconButton("menu", "Menu", () => dispatchEvent(new Event("menu")));
  menu.classList.add("menu");
  return h("header.top", {}, menu, title instanceof Node ? title : h("h1", {}, title), rest);
}

// A list that fetches its next page as its end comes into view. `fetchPage` gives elements and the next token.
export function paged(list, fetchPage, whenEmpty) {
  let token = "";
  const load = async () => {
    const [items, next] = await fetchPage(token);
    list.append(...items);
    token = next;
    observer.unobserve(more);
    more.hidden = !next;
    if (next) observer.observe(more);
    else if (!list.childElementCount) list.replaceWith(whenEmpty);
  };
  const more = button("Show more", load, "more");
  const observer = new IntersectionObserver(([entry]) => entry.isIntersecting && more.click(), { rootMargin: "200px" });
  more.hidden = true;
  more.click();
  return [list, more];
}

export function debounced(work, ms = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, ms);
  };
}

export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export const counted = (count, one, many = `${one}s`) => `${Number(count).toLocaleString()} ${Number(count) === 1 ? one : many}`;

const formats = {
  today: new Intl.DateTimeFormat([], { timeStyle: "short" }),
  thisYear: new Intl.DateTimeFormat([], { month: "short", day: "numeric" }),
  earlier: new Intl.DateTimeFormat([], { dateStyle: "medium" }),
};

export function time(stamp) {
  if (!stamp) return null;
  const [date, now] = [new Date(stamp), new Date()];
  const span = date.toDateString() === now.toDateString() ? "today" : date.getFullYear() === now.getFullYear() ? "thisYear" : "earlier";
  return h("time", { datetime: stamp }, formats[span].format(date));
}

// A text with the first place of `words` marked, and at most `around` characters on each side.
export function marked(text, words, around) {
  const start = words ? text.indexOf(words) : -1;
  if (start < 0) return text.length > 2 * around ? `${text.slice(0, 2 * around)}…` : text;
  const [before, after] = [text.slice(0, start), text.slice(start + words.length)];
  return [
    before.length > around ? `…${before.slice(-around)}` : before,
    h("mark", {}, words),
    after.length > around ? `${after.slice(0, around)}…` : after,
  ];
}
