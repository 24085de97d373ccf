// Makes the page say what a person sees, until `restore` is called or a while has passed: unseen
// text and icons' glyphs are emptied, numbers drawn apart are parted, and unseen cells are blank.
// `whole` is for a frame that is hidden itself.
(whole) => {
  const LABEL = 50, CONTROLS = "a, button, label, legend, caption, summary, [role=button], [role=menuitem]";
  const seen = sight(), found = new Map(), frames = [], labels = new Map(), ticks = [];
  const drawnBy = generated(seen), standing = spacing(seen), restyled = restyling();
  const parted = [], glyphs = [];
  let count = 0;
  const size = (words) => words.trim().replace(/\s+/g, " ").length;
  // The tree takes the text after a slash in place of what is drawn, so nothing moves.
  // Returns what is left to be said, as entries for the walk.
  const relabel = (element, part, how) => {
    const drawn = drawnBy(element, part);
    if (!drawn || drawn.css.visibility !== "visible") return [];
    const unseen = drawn.kind !== "icon" && Boolean(how || drawn.kind === "unseen");
    // A word may be all the name that a control has.
    const names = !whole && /\p{L}{3}/u.test(drawn.text) && drawn.text.length <= LABEL && element.closest(CONTROLS);
    if (drawn.kind === "icon") glyphs.push(drawn.whole);
    if (drawn.hasLabel && !unseen) return [];
    const said = (unseen || drawn.kind === "icon") && !names ? "" : drawn.text;
    if (unseen && !said) count += size(drawn.text);
    const value = (name, text) => restyled.text(element, `${name}-${part.slice(2)}`, text);
    if (said !== drawn.whole || drawn.counted) {
      restyled.add(element, `&${part}{content:${value("drawn", drawn.whole)}/${value("said", said)}!important}`);
    }
    return said ? [[{data: said, parentElement: element}]] : [];
  };
  const isBlankCell = (element) => seen.style(element).visibility !== "visible" && seen.isCell(element)
    && seen.style(seen.above(element)).visibility === "visible";
  const isLabel = (element, how) => {
    const css = seen.style(element), parent = seen.above(element);
    const meant = /sr-only|visually.?hidden|screen.?reader|off-?screen|a11y|assistive/i.test(element.className)
      || element.closest(CONTROLS)
      || (how === "away" && (css.clip !== "auto" || css.clipPath !== "none"
        || element.closest("th, h1, h2, h3, h4")));
    const letters = element.textContent.replace(/\s/g, "").length;
    if (!meant || letters > LABEL) return false;
    // A message may be cut into many labels. A row of controls has a label each.
    if (element.matches("a, button")) return true;
    return labels.set(parent, (labels.get(parent) ?? 0) + letters).get(parent) <= 2 * LABEL;
  };
  const top = document.body ?? document.documentElement;  // a drawing has no body, nor has XML
  const stack = top ? [[top, whole ? "clear" : ""]] : [];
  let asksForFile = false, draws = false;
  while (stack.length) {
    const [element, outer] = stack.pop();
    if (element.nodeType !== Node.ELEMENT_NODE) {
      if (standing(element, true) === "apart" && element.nodeType) parted.push([element, element.data]);
      continue;
    }
    // A box that is not displayed is in no snapshot, but its label shows whether it is ticked.
    if (element.localName === "label") ticks.push(Number(element.control?.checked ?? 0));
    asksForFile ||= element.type === "file";
    draws ||= element.localName === "canvas";
    // An editor would take the change for typing.
    if (element.isContentEditable || element.matches("script, style, select, textarea")) continue;
    if (seen.style(element).display === "none") continue;
    const how = outer || seen.hiding(element);
    if (how && element.localName === "iframe") frames.push(element);
    if (how && !whole && (!outer || element.matches("a, button, label")) && isLabel(element, how)) continue;
    const blank = isBlankCell(element);
    if (blank) {
      restyled.add(element, "&{visibility:visible!important;transition:none!important}&>*,&::before,&::after{visibility:hidden}");
      for (const name of ["aria-label", "aria-labelledby", "title"]) restyled.empty(element, name);
    }
    stack.push(...relabel(element, "::after", how));
    for (const child of seen.children(element).reverse()) {
      if (child.nodeType === Node.ELEMENT_NODE) stack.push([child, how]);
      else if (child.nodeType === Node.TEXT_NODE) {
        const shown = seen.style(element).visibility === "visible";
        const why = child.data.trim() && (blank || (shown && (how || seen.illegible(child))));
        if (why && (how || blank || !isLabel(element, why))) found.set(child, child.data);
        else if (shown) stack.push([child]);
      }
    }
    stack.push(...relabel(element, "::before", how));
    // The tree has no markers, so an empty `::before` says it.
    const marker = !how && drawnBy(element, "::marker");
    if (marker?.kind === "words") restyled.add(element, `&::before{content:""/${restyled.text(element, "marker", marker.text)}}`);
  }
  // A trace notices the rules that a script has added only once they are read in this world.
  for (const sheet of document.styleSheets) if (!sheet.href) void sheet.cssRules;
  const restore = () => {
    for (const [text, data] of found) if (!text.data) text.data = data;
    found.clear();
    for (const [text, data] of parted.splice(0)) if (text.data === ` ${data}`) text.data = data;
    restyled.undo();
  };
  for (const [text, data] of parted) text.data = ` ${data}`;
  for (const [text, data] of found) [text.data, count] = ["", count + size(data)];  // last, as one may be in both
  const changed = restyled.apply() + found.size + parted.length > 0;
  if (changed) setTimeout(restore, 60000);
  window[Symbol.for("doorstep.blanked")] = {restore, frames};
  const state = [...ticks, ...glyphs].join("").toWellFormed();
  const bare = document.readyState === "complete" && !document.querySelector("body, frameset, :root:not(html)");
  return [changed, count, state, asksForFile, draws, performance.timeOrigin, document.title, bare];
}
