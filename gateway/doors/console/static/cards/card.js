// The frame of a ticket's card. Each kind supplies the middle.
//
// A kind is { label, heading(ticket)?, icon, approve(ticket), body(ticket, tools) }. `body` gives
// { node, extra?, primary?, update(ticket)?, close()? }; `extra` goes beneath the buttons, and
// `primary` takes the place of the one that approves. A folded card shows only its title and Deny.

import { post } from "../api.js";
import { foreign, h, icon, show } from "../dom.js";
import { count, pathOf, when } from "../format.js";
import { action, code, facts, trafficLink } from "../parts.js";
import access from "./access.js";
import handover from "./handover.js";
import leak from "./leak.js";
import payment from "./payment.js";
import question from "./question.js";
import request from "./request.js";
import { tool, toolChange } from "./tool.js";

const KINDS = { payment, request, handover, access, question, leak, tool, tool_change: toolChange };

export const kindLabel = (name) => KINDS[name]?.label ?? name;

// The other cards that allowing this one's rule approves.
const sameRule = (ticket, { pending }) => pending.filter(({ id, principal, details }) =>
  id !== ticket.id && principal === ticket.principal && details.rule_id === ticket.details.rule_id && !details.ask_each);

export function card(ticket, inbox) {
  const kind = KINDS[ticket.kind];
  const reason = h("input", {
    type: "text",
    maxlength: 1000,
    placeholder: "Reason, for the agent (optional)",
    "aria-label": "Reason, which the agent sees",
  });
  const decide = (verb, more = () => ({})) => action(async () => {
    const { state } = await post(`approvals/${ticket.id}/${verb}`, { reason: reason.value, ...more() });
    if (state === "pending") return "Your approval is recorded. A second person must approve too.";
    return `${verb === "approve" ? "Approved" : "Denied"}: ${ticket.summary}.`;
  });
  const alike = h("p.alike.muted");
  const body = kind.body(ticket, { decide, inbox, alike });
  const folder = h("button.link.folder", { onclick: () => fold(!node.classList.contains("folded")) });
  const task = facts([
    ["For", ticket.person],
    ["Stated task", ticket.intent],
    ["Grant", ticket.grants.length > 0 &&
      ticket.grants.map((grant, at) => [at > 0 && " › ", trafficLink({ grant }, foreign(grant))])],
  ]);
  const standing = h("div.standing");
  const title = `title-${ticket.id}`;
  const node = h(`article.card.panel.${ticket.kind}`,
    { id: ticket.id, tabindex: -1, "data-stop": "", "aria-labelledby": title },
    h("header",
      h("span.kind", icon(kind.icon), kind.heading?.(ticket) ?? kind.label),
      h("span.muted", "Asked ", when(ticket.created_at), " · expires ", when(ticket.expires_at))),
    h("h2", { id: title }, h("strong", foreign(ticket.asker)), " wants to ", foreign(ticket.summary)),
    h("p.brief", code(ticket.url ? `${ticket.method} ${pathOf(ticket.url)}` : ticket.details.message ?? " "), folder),
    task,
    body.node,
    h("footer.decide",
      standing,
      reason,
      h("button.button.deny", { onclick: decide("deny") }, "Deny"),
      body.primary ?? h("button.button.primary", { onclick: decide("approve") }, kind.approve(ticket)),
      body.extra));
  function fold(folded) {
    node.classList.toggle("folded", folded);
    folder.textContent = folded ? "Review" : "Fold card";
    folder.ariaExpanded = !folded;
  }
  fold(false);
  node.addEventListener("click", ({ target }) => !target.closest("button") && node.matches(".folded") && fold(false));
  function update(now, latest) {
    const others = sameRule(now, latest).length;
    const says = others ? `That also approves this request and ${count(others, "other waiting card")}.` : "That also approves this request, and any like it that wait.";
    if (alike.textContent !== says) alike.textContent = says;
    const { approvals_needed: needed, approved_by: names, cannot_approve: why, too_late: late } = now;
    node.classList.toggle("not-yours", Boolean(now.cannot_decide));
    node.classList.toggle("no-approval", Boolean(why));
    show(standing, (needed > 1 || why || late) && [needed, names, why, late], () => h("div",
      late && h("p.text-bad", late),
      needed > 1 && h("p", h("strong", `${names.length} of ${needed} approvals`), names.map((name) => [" · ", foreign(name)])),
      why && h("p.muted", foreign(why))));
    body.update?.(now);
  }
  return { ...body, node, update, fold };
}
