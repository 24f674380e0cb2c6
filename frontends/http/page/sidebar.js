// The ways to each view, and the conversations. It asks for those again every few seconds, and whenever `changed` is
// dispatched: a browser keeps only six connections to a server, so a watch for it would cost too much.

import { account, once, read } from "./api.js";
import { button, h, icon, link, put } from "./dom.js";
import { choose, knownProfiles, signOut } from "./sign-in.js";

const PAGE = 50;
const REFRESH_MS = 5000;
const PLACES = [
  ["recall", "search", "Recall"],
  ["memories", "memory", "Memories"],
  ["skills", "skill", "Skills"],
  ["inbox", "inbox", "Inbox"],
  ["schedules", "clock", "Schedules"],
  ["activity", "chart", "Activity"],
];
const STATUS = { SESSION_STATUS_RUNNING: "Replying", SESSION_STATUS_WAITING: "Needs approval" };

export const titleOf = (session) => session.title || session.pendingUserText || session.preview || "New conversation";

const timeOf = (session) => Date.parse(session.updatedAt);

function row(session) {
  const status = STATUS[session.status] ?? (session.unread && "Unread");
  const dot = status && h("span.dot", { role: "img", "aria-label": status, title: status, class: { "Needs approval": "waiting", Unread: "unread" }[status] });
  return h("li", {}, h("a", { href: link("chat", session.sessionId) }, session.pinned && icon("pin"), h("span.clipped", {}, titleOf(session)), dot));
}

function footer() {
  const onchange = ({ target }) => {
    choose(target.value);
    location.replace("/");
  };
  const names = knownProfiles().map((name) => h("option", { selected: name === account.profile }, name));
  const profile = names.length > 1 ? h("select", { "aria-label": "Profile", onchange }, names) : h("span.faint.clipped", {}, `Profile: ${account.profile}`);
  return h("div.foot", {}, profile, account.token && button("Sign out", signOut, "quiet"));
}

export function sidebar(main) {
  const [newest, older, badge] = [h("ul"), h("ul"), h("span.badge", { hidden: true })];
  let [shown, drawn, pageToken] = [[], "", ""];
  const more = button("Show more", async () => {
    const page = await read("sessions.ListSessions", { pageSize: PAGE, pageToken });
    older.append(...(page.sessions ?? []).map(row));
    pageToken = page.nextPageToken;
    more.hidden = !pageToken;
  }, "more");
  more.hidden = true;

  const places = PLACES.map(([name, sign, label]) => h("li", {}, h("a", { href: link(name) }, icon(sign), h("span.clipped", {}, label), name === "inbox" && badge)));
  const element = h(
    "nav.sidebar",
    { "aria-label": "Afterword" },
    h("div.brand", {}, h("img", { src: "/page/icon.svg", alt: "" }), "Afterword"),
    h("ul", {}, h("li", {}, h("a.new", { href: "#/" }, icon("plus"), "New conversation")), places),
    h("h2", {}, "Conversations"),
    h("div.sessions", {}, newest, older, more),
    footer(),
  );

  const markCurrent = () => {
    for (const anchor of element.querySelectorAll("a")) {
      anchor.ariaCurrent = `${location.hash}/`.startsWith(`${anchor.hash}/`) ? "page" : null;
    }
  };
  const refresh = async () => {
    const [page, changes] = await Promise.all([
      once("sessions.ListSessions", { pageSize: PAGE }),
      once("knowledge.ListChangesets", { pageSize: 1, pendingOnly: true }),
    ]);
    put(badge, changes.pendingCount).hidden = !changes.pendingCount;
    const sessions = (page.sessions ?? []).sort((one, other) => Number(!one.pinned) - Number(!other.pinned));
    const looks = JSON.stringify(sessions.map((session) => [session.sessionId, session.status, session.pinned, session.unread, titleOf(session)]));
    if (looks === drawn) return;
    const focused = newest.contains(document.activeElement) && document.activeElement.hash;
    put(newest, sessions.map(row));
    [...newest.querySelectorAll("a")].find((anchor) => anchor.hash === focused)?.focus();
    // Those that newer ones have pushed off the first page belong at the top of the rest. A deleted one does not.
    const [listed, oldest] = [new Set(sessions.map(({ sessionId }) => link("chat", sessionId))), Math.min(...sessions.map(timeOf))];
    const pushed = older.childElementCount ? shown.filter((session) => timeOf(session) <= oldest).map(row) : [];
    put(older, [...pushed, ...older.children].filter((item) => !listed.has(item.firstChild.hash)));
    shown = sessions;
    if (!older.childElementCount) more.hidden = !(pageToken = page.nextPageToken);
    drawn = looks;
    markCurrent();
  };
  const tryRefresh = () =>
    document.hidden ||
    refresh().catch(() => {
      // Nothing is known to be running while the server is away.
      element.querySelectorAll(".dot:not(.unread)").forEach((dot) => dot.remove());
      drawn = "";
    });

  const setOpen = (isOpen) => {
    element.classList.toggle("open", isOpen);
    main.inert = isOpen;
    if (isOpen) element.querySelector("a").focus();
  };
  addEventListener("menu", () => setOpen(true));
  addEventListener("resize", () => innerWidth > 760 && setOpen(false));
  addEventListener("keydown", (event) => event.key === "Escape" && setOpen(false));
  element.addEventListener("click", (event) => event.target.closest("a") && setOpen(false));
  addEventListener("hashchange", markCurrent);
  addEventListener("changed", tryRefresh);
  document.addEventListener("visibilitychange", tryRefresh);
  setInterval(tryRefresh, REFRESH_MS);
  markCurrent();
  tryRefresh();
  return [element, h("div.scrim", { onclick: () => setOpen(false) })];
}
