// A key on its way to a host that is not its issuer's, or an upload that could not be searched
// for one. The gateway has masked the key.

import { h } from "../dom.js";
import { code, facts } from "../parts.js";
import { allowRule } from "./request.js";
import { requestView } from "./view.js";

const body = (ticket, tools) => ({
  node: h("div",
    facts([["Found", code(ticket.details.found)], ["Issued by", code(ticket.details.issuer)]]),
    requestView(ticket, []),
    ticket.details.found && h("p.notice.bad", "Whoever runs this site could then use it. A page may have told the agent to send it."),
    ticket.details.unsearched && h("p.notice.warn",
      "Part of the body could not be searched, such as an encrypted archive or one that unpacks too far. Any key in that part would leave with it.")),
  extra: allowRule(ticket, tools),
});

export default {
  label: "Credential or unsearched upload",
  heading: (ticket) => (ticket.details.found ? "Credential leaving" : "Upload not fully searched"),
  icon: "M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0zM11 12h10M17 12v3M21 12v3",
  approve: () => "Send once",
  body,
};
