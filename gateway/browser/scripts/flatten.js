// The page as it is drawn: shadow trees in their places, and nothing that was typed.
// With `asSeen`, frames of its own origin are in place too, and in place of the page's styles
// each element says only what they came to, as far as that bears on reading.
([limit, asSeen]) => {
  const inert = document.implementation.createHTMLDocument();
  const HIDING = {
    closed: "display:none", clear: "opacity:0", faint: "font-size:0",
    away: "position:absolute;left:-9999px",
  };
  const seen = sight();
  const computed = (element, how) => {
    const css = seen.style(element), said = how ? [HIDING[how]] : [];
    if (how === "away" && (css.clip !== "auto" || css.clipPath !== "none")) said.push("clip:auto");
    if (how === "clear" && css.transform !== "none") said.push("transform:none");
    const parent = seen.above(element);
    if (!how && css.visibility !== "visible" && parent && seen.style(parent).visibility === "visible"
      && !element.innerText) said.push(HIDING.closed);
    if (css.textDecorationLine.includes("line-through")) said.push("text-decoration:line-through");
    else if (element.localName === "s") said.push("text-decoration:none");
    if (/^(super|sub|top|text-top)$/.test(css.verticalAlign)) said.push(`vertical-align:${css.verticalAlign}`);
    else if (parseFloat(css.verticalAlign) > 0 || (css.position === "relative" && parseFloat(css.top) < 0)) {
      said.push("vertical-align:top");
    }
    const isBox = /^(block|flex|grid)/.test(css.display) && css.float === "none";
    const isInline = element.matches("span, a, b, i, em, strong, small, label, time") || element.localName.includes("-");
    if (!how && isBox && (element.hidden || isInline)) said.push("display:block");
    return said.join(";");
  };
  const framed = (frame) => {
    const inner = frame.contentDocument, box = frame.getBoundingClientRect();
    const status = inner?.defaultView.performance.getEntriesByType("navigation")[0]?.responseStatus;
    const shown = inner?.body?.innerText.trim() && status < 400 && Math.min(box.width, box.height) > 20;
    return shown ? inner.body : null;
  };
  // `closed`: inside a block that is not laid out, where little can be measured.
  const copy = (node, closed, inFrame) => {
    const inner = asSeen && node.localName === "iframe" ? framed(node) : null;
    const made = inner ? inert.createElement("div") : inert.importNode(node, false);
    if (node.type === "password") made.removeAttribute("value");
    if (asSeen && node.nodeType === Node.TEXT_NODE) {
      const how = seen.illegible(node, closed);
      if (!how) return made;
      const wrapper = inert.createElement("span");
      wrapper.setAttribute("style", HIDING[how]);
      return wrapper.appendChild(made).parentNode;
    }
    if (asSeen && node.nodeType === Node.ELEMENT_NODE) {
      const hidden = closed && seen.style(node).display === "none" ? "closed" : "";
      const said = node.matches("head, head *, script") ? "" : computed(node, closed ? hidden : seen.hiding(node));
      closed ||= said.includes(HIDING.closed) || node.matches("head, script");
      for (const name of ["style", "bgcolor", "color", "text"]) made.removeAttribute(name);
      if (said) made.setAttribute("style", said);
      if (inFrame && node.localName === "a" && node.href) made.setAttribute("href", node.href);
      if (inFrame && node.src) made.setAttribute("src", node.src);
    }
    for (const child of seen.children(inner ?? node)) {
      const spent = asSeen && child.matches?.('style, link[rel~="stylesheet" i]');
      if (child.localName !== "noscript" && !spent) made.appendChild(copy(child, closed, inFrame || inner));
    }
    return made;
  };
  const root = document.documentElement ? copy(document.documentElement) : null;
  if (asSeen && window[Symbol.for("doorstep.scroll")]?.unfinished) {
    const note = inert.createElement("p");
    note.setAttribute("role", "alert");
    note.append(`[More loads on scrolling, and is not included: ${location.href}]`);
    (root.querySelector("main, [role=main]") ?? root.querySelector("body"))?.append(note);
  }
  return (root?.outerHTML ?? "").slice(0, limit + 1).toWellFormed();
}
