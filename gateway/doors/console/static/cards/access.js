// An agent's request for an exception, which is always allowed for a time.

import { foreign, h } from "../dom.js";
import { code, facts, prose } from "../parts.js";
import { timeChoice } from "./time.js";

const lines = (nodes) => h("div", nodes.map((node) => h("div", node)));

function pathLine(path) {
  if (path === "/*") return h("strong", "Every path on this site");
  return path.endsWith("/*") ? [h("strong", "All beneath "), code(path.slice(0, -1))] : code(path);
}

function body({ method, principal, details }, { decide, inbox }) {
  const { origin, paths } = details.exception;
  const time = timeChoice(inbox, "How long the exception lasts", inbox.usual_allow);
  return {
    node: facts([
      ["Site", code(origin)],
      ["Method", code(method)],
      [paths.length > 1 ? "Paths" : "Path", lines(paths.includes("/*") ? [pathLine("/*")] : paths.map(pathLine))],
      ["In the way", lines(details.in_the_way.map(({ says, rule }) => [prose(says), " ", code(rule)]))],
      ["The agent says", h("span", "“", foreign(details.agent_says), "”")],
      ["What it gets", h("span", foreign(principal),
        " may send any number of these, with any query or body, and you do not see them first.")],
    ]),
    primary: h("span.lasting", time,
      h("button.button.primary", { onclick: decide("approve", () => ({ allow_for: time.value })) }, "Allow")),
  };
}

export default { label: "Exception", icon: "M6 11h12v9H6zM9 11V7a3 3 0 0 1 5.8-1", body };
