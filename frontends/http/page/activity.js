// Tokens, cost and things learned, by day.

import { read } from "./api.js";
import { h, header, link, put, svg } from "./dom.js";

const SPANS = [7, 30, 90];
const compact = new Intl.NumberFormat([], { notation: "compact", maximumFractionDigits: 1 }).format;
const dollars = (amount) => amount.toLocaleString([], { style: "currency", currency: "USD", maximumFractionDigits: amount < 1 ? 4 : 2 });
const dayOf = (date) => new Date(`${date}T12:00`).toLocaleDateString([], { month: "short", day: "numeric" });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Each with its format, and the series that are stacked in it.
const CHARTS = [
  ["Tokens", compact, { Input: (day) => day.usage?.inputTokens, Output: (day) => day.usage?.outputTokens }],
  ["Cost", dollars, { Cost: (day) => day.usage?.costUsd }],
  ["Added", compact, { Memories: (day) => day.memoriesAdded, Skills: (day) => day.skillsAdded }],
];

function chart(days, [title, format, series], note) {
  const names = Object.keys(series);
  const stacks = days.map((day) => Object.values(series).map((value) => Number(value(day) ?? 0)));
  const [most, total] = [Math.max(...stacks.map(sum)), sum(stacks.map(sum))];
  const bars = stacks.map((stack, place) => {
    const pieces = stack.map((value, layer) => {
      const [height, top] = [value, sum(stack.slice(0, layer + 1))].map((part) => (100 * part) / (most || 1));
      return svg("rect", { class: `series-${layer}`, x: place + 0.15, width: 0.7, y: 100 - top, height });
    });
    const said = `${dayOf(days[place].date)}: ${stack.map((value, layer) => `${names[layer]} ${format(value)}`).join(", ")}`;
    return svg("g", {}, svg("title", {}, said), svg("rect", { class: "slot", x: place, width: 1, height: 100 }), pieces);
  });
  const legend = names.length > 1 && names.map((name, layer) => h("span.legend", {}, h(`i.series-${layer}`), name));
  return h(
    "section.card.chart",
    {},
    h("div.row", {}, h("h2.grow", {}, title), legend),
    h("p.figure", {}, note && !total ? "Unknown" : format(total)),
    note && h("p.faint", {}, note),
    h("div.axis.faint", {}, most > 0 && `Highest day: ${format(most)}`),
    svg("svg", { viewBox: `0 0 ${days.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} by day` }, bars),
    h("div.axis.faint", {}, h("span", {}, dayOf(days[0].date)), h("span", {}, "Today")),
  );
}

function table(days) {
  const columns = CHARTS.flatMap(([, format, series]) => Object.entries(series).map(([name, value]) => ({ name, shown: (day) => format(Number(value(day) ?? 0)) })));
  const rows = days.toReversed().map((day) => h("tr", {}, h("th", { scope: "row" }, dayOf(day.date)), columns.map(({ shown }) => h("td.right", {}, shown(day)))));
  const head = h("tr", {}, h("th", {}, "Day"), columns.map(({ name }) => h("th.right", {}, name)));
  return h("details.aside.prose", {}, h("summary", {}, "As a table"), h("table", { tabindex: 0 }, head, rows));
}

export function activity(main, [given], signal) {
  const span = SPANS.find((days) => days === Number(given)) ?? 30;
  const tabs = SPANS.map((days) => h("a", { href: link("activity", days), "aria-current": days === span && "page" }, `${days} days`));
  const content = h("div.column.stack");
  put(main, header("Activity", h("nav.tabs", { "aria-label": "Period" }, tabs)), h("div.scroll", {}, content));
  read("profiles.GetStatistics", { days: span, timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone }, { signal }).then(({ days }) => {
    const unpriced = sum(days.map(({ usage = {} }) => Number(usage.requests ?? 0) - Number(usage.pricedRequests ?? 0)));
    const notes = { Cost: unpriced > 0 && `Without ${unpriced.toLocaleString()} of the requests, whose model has no prices.` };
    put(content, CHARTS.map((one) => chart(days, one, notes[one[0]])), table(days));
  });
}
