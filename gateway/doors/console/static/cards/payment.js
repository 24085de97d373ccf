// A price, who gets it, and what it leaves of each budget.

import { foreign, h, show } from "../dom.js";
import { money } from "../format.js";
import { bar, budgetLimit, budgetName, code, facts } from "../parts.js";
import { requestView } from "./view.js";

function budget(each, price) {
  const { left_micros: left, spent_micros: spent, limit_micros: limit } = each;
  const after = price > left ? h("span.text-bad", "not enough") : `${money(left - price)} after this`;
  return h("div.budget-line",
    h("p",
      h("span", budgetName(each), ": ", h("strong", money(left)), ` left of ${budgetLimit(each)}`),
      h("span.muted", after)),
    bar(`${money(spent)} spent`, [spent / limit, "good"], [price / limit, "ask"]));
}

function body(ticket) {
  const { details } = ticket;
  const budgets = h("div");
  const node = h("div",
    requestView(ticket, [
      ["Paid to", code(details.payee)],
      ["By", [details.rail, details.network].filter(Boolean).join(" on ")],
    ]),
    budgets,
    details.warning && h("p.notice.bad", foreign(details.warning)));
  const update = (now) =>
    show(budgets, now.budgets, (all) => facts([["Budget", all.some(({ scope }) => scope === "overall")
      ? all.map((each) => budget(each, details.micros))
      : "None is set, so this cannot be paid."]]));
  return { node, update };
}

export default {
  label: "Payment",
  icon: "M3 6h18v12H3zM3 10h18M7 14.500h3",
  approve: ({ details }) => `Approve ${money(details.micros)}`,
  body,
};
