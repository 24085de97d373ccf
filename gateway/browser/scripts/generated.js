// The text that an element's `::before`, `::after` or `::marker` draws, or null if it draws none.
// Its `kind` is "unseen", "icon", "ornament" (a bullet, an arrow, a quote) or "words".
(seen) => {
  const TOKEN = /[\w-]+\((?:"(?:[^"\\]|\\.)*"|[^")])*\)|"(?:[^"\\]|\\.)*"|\//gs;
  const ICON_FONT = /icon|awesome|glyph|material symbols|dingbat|w(?:ing|eb)dings/i;
  const GLYPHS = /\p{Co}/gu;
  const unquoted = (string) => string.slice(1, -1).replace(/\\([\da-f]{1,6}) ?|\\(.)/gis,
    (_, code, plain) => plain ?? String.fromCodePoint(parseInt(code, 16)));

  // The same dash is a minus before a number, and a bullet before a list's item.
  const isSign = (element, part, css, text) => {
    const first = part === "::before", own = element.textContent.trim();
    if (!first) return /^[-−.,)]$/.test(text.trim()) && /\d$/.test(own);
    const next = own || element.nextSibling?.textContent.trim() || "";
    if (!/^[-−–+±(<>≤≥≈~.,]$/.test(text.trim()) || !/^\p{Sc}?\s?\d/u.test(next)) return false;
    const mayBeBullet = element.localName === "li" || css.position === "absolute" || /\s$/.test(text);
    return !mayBeBullet || /[−±≤≥≈]/.test(text) || (element.localName !== "li" && !/\p{L}/u.test(next));
  };
  // A marker hangs before its item, where the edge of the page or of a box can cut it off.
  const isCutOff = (element, css, said) => {
    let pane = element;
    while (seen.above(pane) && seen.style(pane).overflowX === "visible") pane = seen.above(pane);
    const box = element.getBoundingClientRect(), edge = pane.getBoundingClientRect();
    const room = Math.abs(pane.scrollLeft) + (css.direction === "rtl" ? edge.right - box.right : box.left - edge.left);
    return css.listStylePosition === "outside" && room < said.length * parseFloat(css.fontSize) / 4;
  };
  // The layout's text has been through `text-transform`, after which no secret would be masked.
  const asWritten = (laidOut, string) => {
    const at = laidOut.includes(string) ? -1 : laidOut.toUpperCase().indexOf(string.toUpperCase());
    return at < 0 ? laidOut : laidOut.slice(0, at) + string + laidOut.slice(at + string.toUpperCase().length);
  };
  const kindOf = (element, part, css, text, counted) => {
    const font = css.fontFamily.split(",")[0], said = text.trim();
    if (!said || ICON_FONT.test(font)) return "icon";
    // Older icon fonts put their pictures in the place of letters.
    if (!counted && /^[^\p{Sc}]$/u.test(said) && /[\p{L}\p{N}]/u.test(said)
      && css.fontFamily !== seen.style(seen.above(element) ?? element).fontFamily
      && (css.fontFamily !== seen.style(element).fontFamily || !element.textContent.trim())) return "icon";
    if (seen.isPartUnseen(element, css) || (part === "::marker" && isCutOff(element, css, said))) return "unseen";
    const means = /[\p{L}\p{N}\p{Sc}%°✓✔✗✘]/u.test(said) || isSign(element, part, css, text);
    return means ? "words" : "ornament";
  };

  return (element, part) => {
    const counted = element[Symbol.for("doorstep.counted")]?.[part];
    if (part === "::marker" && !counted) return null;
    const css = getComputedStyle(element, part), content = css.content;
    if (!(counted || content.includes('"')) || css.display === "none") return null;
    if (element.matches("img, input, select, textarea, br, iframe, video, svg, svg *")) return null;
    const tokens = content.match(TOKEN) ?? [], slash = tokens.indexOf("/");
    const drawn = slash < 0 ? tokens : tokens.slice(0, slash);
    const strings = drawn.filter((each) => each[0] === '"').map(unquoted);
    const whole = counted ? strings.reduce(asWritten, counted) : strings.join("");
    if (!whole.trim()) return null;
    const text = whole.replace(GLYPHS, "");
    let kind = kindOf(element, part, css, text, counted);
    // What surrounds a counter says nothing without it.
    if (kind === "words" && !counted && drawn.some((each) => each.startsWith("counter"))) kind = "ornament";
    const isBoxed = part === "::marker" || css.display !== "inline" || ["margin", "padding"]
      .some((gap) => parseFloat(css[gap + (part === "::before" ? "Right" : "Left")]) > 0);
    const isCut = strings.some((each) => !whole.includes(each));  // by `::first-letter`
    // A note's number is not a digit of the price before it.
    const apart = counted ? isBoxed || isCut || part === "::after" || css.verticalAlign !== "baseline"
      : isBoxed && /\p{L}{2}/u.test(text);
    return {kind, css, whole, text: apart ? ` ${text} ` : text, hasLabel: slash >= 0, counted};
  };
}
