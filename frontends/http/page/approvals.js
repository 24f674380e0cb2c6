// A tool call that waits for the user.

import { write } from "./api.js";
import { button, h, link, toast } from "./dom.js";
import { diff } from "./edits.js";
import { output, readable } from "./messages.js";

export function approvalCard({ approvalId, tool, summary, diff: change, arguments: json = "", outside, truncated, childSessionId, grants = [] }) {
  const reason = h("input.grow", { "aria-label": "Why not, for the agent", placeholder: "Why not (optional)" });
  const answer = (label, decision, kind) =>
    button(label, async () => {
      const request = { approvalId, decision: `APPROVAL_DECISION_${decision}`, reason: decision === "DENY" ? reason.value : "" };
      if (!(await write("sessions.RespondToApproval", request)).accepted) toast("That call had been answered already.");
    }, kind);
  const lasting = grants.length > 0 && [answer("For this conversation", "SESSION"), answer("Always", "ALWAYS")];
  return h(
    "section.card.approval",
    { "aria-label": `Approval of ${tool}` },
    h("h2", {}, "Allow ", h("code", {}, tool), "?"),
    childSessionId && h("p.faint", {}, h("a", { href: link("chat", childSessionId) }, "A subagent"), " is asking."),
    outside && h("p.problem", {}, "This would run outside the sandbox. Only an admin can allow it, as with ", h("code", {}, `afterword approve ${approvalId}`), "."),
    output(summary || readable(json)),
    change && diff(change),
    truncated && h("p.problem", {}, "It is too long to show whole."),
    lasting && h("p.faint", {}, `A lasting answer covers: ${grants.join(", ")}`),
    h("div.row", {}, answer("Allow once", "ONCE", "primary"), lasting),
    h("div.row", {}, answer("Deny", "DENY"), reason),
  );
}
