// The elements that draw a counter, or a list's number that is not a plain one, as far as scripts
// reach. Each is given an empty `doorstep.counted`, for the text of its parts.
() => {
  const PLAIN = /^(none|disc|circle|square|disclosure-.*|".*")$/s;
  const seen = sight(), found = [], stack = [document.body];
  const counts = (element, part) => /\bcounters?\(/.test(getComputedStyle(element, part).content);
  const isNumbered = (element, css) => {
    if (!css.display.includes("list-item")) return false;
    if (getComputedStyle(element, "::marker").content !== "normal") return counts(element, "::marker");
    const isOrdinary = css.listStyleType === "decimal" && element.matches("ol:not([type]) > li");
    return !isOrdinary && !PLAIN.test(css.listStyleType);
  };
  while (stack.length) {
    const element = stack.pop();
    if (element?.nodeType !== Node.ELEMENT_NODE) continue;
    delete element[Symbol.for("doorstep.counted")];
    const css = seen.style(element);
    if (css.display === "none" || element.matches("pre, code")) continue;  // there, a line's number
    const parts = ["::before", "::after"].filter((part) => counts(element, part));
    if (isNumbered(element, css)) parts.push("::marker");
    if (parts.length) {
      element[Symbol.for("doorstep.counted")] = Object.fromEntries(parts.map((part) => [part, ""]));
      found.push(element);
    }
    for (const child of seen.children(element)) stack.push(child);
    const framed = element.localName === "iframe" && element.contentDocument;
    if (framed) stack.push(framed.body);
  }
  window[Symbol.for("doorstep.counting")] = found;
  return found.length > 0;
}
