// The choice of how long something is allowed for.

import { h } from "../dom.js";

const TIMES = [[300, "5 minutes"], [900, "15 minutes"], [3600, "1 hour"], [28800, "8 hours"], [86400, "24 hours"]];

// Nothing if the policy allows no time at all.
export function timeChoice({ max_allow: most }, label, usual) {
  const fitting = TIMES.filter(([seconds]) => seconds <= most);
  const times = fitting.length ? fitting : [[most, `${most} seconds`]];
  return most > 0 && h("select", { "aria-label": label },
    times.map(([seconds, text]) => h("option", { value: seconds, ...(seconds === usual && { selected: "" }) }, text)));
}
