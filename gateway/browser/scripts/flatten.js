// The page as it is drawn: shadow trees in their places, and nothing that was typed.
// With `asSeen`, frames of its own origin are in place too, and in place of the page's styles
// each element says only what they came to, as far as that bears on reading.
([limit, asSeen]) => {
  const inert = document.implementation.createHTMLDocument();
  const HIDING = {
    closed: "display:none", clear: "opacity:0", faint: "font-size:0",
    away: "position:absolute;left:-9999px",
  };
  const PRESENTED = ["display", "visibility", "opacity", "fill", "fill-opacity", "font-size"];
  const RAISED = "vertical-align:top", BLANK_CELL = "visibility:hidden";
  const seen = sight(), drawnBy = generated(seen), standing = spacing(seen);
  const wrapped = (node, style, name = "span") => {
    const wrapper = inert.createElement(name);
    wrapper.setAttribute("style", style);
    return wrapper.appendChild(node).parentNode;
  };
  // A space goes outside the elements that start with it, or it would be inside their marks.
  const spaced = new Set();
  const append = (made, piece) => {
    if (spaced.has(piece) && made.firstChild) made.append(" ");
    else if (spaced.has(piece)) spaced.add(made);
    made.appendChild(piece);
  };
  const addGenerated = (made, element, part) => {
    const drawn = drawnBy(element, part);
    if (drawn?.kind !== "words" || element.closest("pre, code")) return;  // there, a line's number or prompt
    const struck = drawn.css.textDecorationLine.includes("line-through");
    const raised = /^(super|top|text-top)$/.test(drawn.css.verticalAlign) && /^\d/.test(drawn.whole);
    const text = inert.createTextNode(raised ? drawn.text.trimStart() : drawn.text);
    const piece = struck || raised ? wrapped(text, struck ? "text-decoration:line-through" : RAISED) : text;
    if (standing({data: drawn.text, parentElement: element}) === "apart" && part === "::before") spaced.add(piece);
    append(made, piece);
  };
  const computed = (element, how) => {
    const css = seen.style(element), said = how ? [HIDING[how]] : [];
    if (how === "away" && (css.clip !== "auto" || css.clipPath !== "none")) said.push("clip:auto");
    if (how === "clear" && css.transform !== "none") said.push("transform:none");
    const parent = seen.above(element);
    if (!how && css.visibility !== "visible" && !element.ownerSVGElement
      && parent && seen.style(parent).visibility === "visible" && !element.innerText) said.push(HIDING.closed);
    if (css.textDecorationLine.includes("line-through")) said.push("text-decoration:line-through");
    else if (element.localName === "s") said.push("text-decoration:none");
    if (/^(super|sub|top|text-top)$/.test(css.verticalAlign)) said.push(`vertical-align:${css.verticalAlign}`);
    else if (parseFloat(css.verticalAlign) > 0 || (css.position === "relative" && parseFloat(css.top) < 0)) {
      said.push(RAISED);
    }
    // An unseen cell still takes its place in the row.
    if (said[0] === HIDING.closed && css.display !== "none" && seen.isCell(element)) said[0] = BLANK_CELL;
    const isBox = /^(block|flex|grid)/.test(css.display) && css.float === "none";
    const isInline = element.matches("span, a, b, i, em, strong, small, label, time")
      || element.localName.includes("-");
    if (!how && isBox && (element.hidden || isInline)) said.push("display:block");
    return said.join(";");
  };
  // Its items bring their own numbers, so a reader must not count them again.
  const isSelfNumbered = (list) => {
    const items = [...list.children], says = (item, part) => drawnBy(item, part)?.counted;
    const isBare = (css) => css.listStyleType === "none" || !css.display.includes("list-item");
    return items.some((item) => says(item, "::marker") || says(item, "::before"))
      && items.every((item) => says(item, "::marker") || isBare(seen.style(item)));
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
    const name = inner ? "div" : asSeen && node.localName === "ol" && isSelfNumbered(node) && "ul";
    const isText = node.nodeType === Node.TEXT_NODE || node.nodeType === Node.CDATA_SECTION_NODE;
    const made = name ? inert.createElement(name) : isText ? inert.createTextNode(node.data) : inert.importNode(node, false);
    if (name === "ul") for (const each of node.attributes) made.setAttributeNode(each.cloneNode());
    if (/^password$/i.test(node.getAttribute?.("type"))) made.removeAttribute("value");
    if (asSeen && isText) {
      const how = seen.illegible(node, closed);
      // A span would end the drawing when the markup is read again.
      if (how) return wrapped(made, HIDING[how], seen.isDrawn(seen.above(node)) ? "tspan" : "span");
      const stands = closed ? "" : standing(node);
      if (stands === "apart") spaced.add(made);
      return stands === "raised" ? wrapped(made, RAISED) : made;
    }
    if (asSeen && node.nodeType === Node.ELEMENT_NODE) {
      const hidden = closed && seen.style(node).display === "none" ? "closed" : "";
      const said = node.matches("head, head *, script") ? "" : computed(node, closed ? hidden : seen.hiding(node));
      closed ||= said.includes(HIDING.closed) || said.includes(BLANK_CELL) || node.matches("head, script");
      for (const name of ["style", "bgcolor", "color", "text"]) made.removeAttribute(name);
      if (node.matches("svg :is(g, text, tspan)")) for (const name of PRESENTED) made.removeAttribute(name);
      if (said) made.setAttribute("style", said);
      if (inFrame && node.localName === "a" && node.href) made.setAttribute("href", node.href);
      if (inFrame && node.src) made.setAttribute("src", node.src);
    }
    const generates = asSeen && !closed && node.nodeType === Node.ELEMENT_NODE;
    if (generates) for (const part of ["::marker", "::before"]) addGenerated(made, node, part);
    for (const child of seen.children(inner ?? node)) {
      const spent = asSeen && child.matches?.('style, link[rel~="stylesheet" i]');
      if (child.localName !== "noscript" && !spent) append(made, copy(child, closed, inFrame || inner));
    }
    if (generates) addGenerated(made, node, "::after");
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
