// What a person can see of the document, by computed style and layout.
() => {
  const SMALLEST = 4, FAINTEST = 0.06, FAR = 999;
  const remembered = (work) => {
    const known = new Map();
    return (key) => (known.has(key) ? known : known.set(key, work(key))).get(key);
  };
  const style = remembered((element) => getComputedStyle(element));
  const above = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;
  const isRoot = (element) => element === document.body || element === document.documentElement;
  const isLifted = (element) => ["absolute", "fixed"].includes(style(element).position);
  const children = (node) => {
    const slotted = node.localName === "slot" ? node.assignedNodes?.() : null;
    return slotted?.length ? slotted : (node.shadowRoot ?? node).childNodes;
  };

  // In a box that scrolls or clips, what lies off the page is a slide or a row that can be reached.
  const inPane = remembered((element) => Boolean(element) && !isRoot(element)
    && (style(element).overflow !== "visible" || inPane(above(element))));
  const isOffPage = (box) => box.bottom + scrollY < 0 || (style(document.documentElement).direction
    === "rtl" ? box.left + scrollX > innerWidth : box.right + scrollX < 0);

  // "closed" takes no room, "clear" is transparent, and "away" is clipped or off the page.
  const hiding = (element) => {
    const css = style(element), pixels = (name) => parseFloat(css[name]);
    if (isRoot(element) || css.display === "contents" || element.closest("select, svg *")) return "";
    if (css.display === "none" || css.contentVisibility === "hidden") return "closed";
    const box = element.getBoundingClientRect(), lifted = isLifted(element);
    const clip = lifted && css.clip.match(/-?[\d.]+/g)?.map(Number);
    if (clip?.length === 4 && (clip[1] - clip[3] <= 1 || clip[2] - clip[0] <= 1)) return "away";
    if (/^(inset\(([5-9]\d|100)%\)|circle\(0(px|%)|polygon\([0px%, ]*\))/.test(css.clipPath)) return "away";
    const moved = css.position !== "static";
    if (moved && (pixels("left") > 5 * FAR || pixels("left") <= -5 * FAR) && !inPane(above(element))) return "away";
    if (css.position === "fixed" && box.top > innerHeight + FAR) return "away";
    if (pixels("marginLeft") <= -FAR && box.left + scrollX <= -FAR && !inPane(above(element))) return "away";
    if (box.width && isOffPage(box)) {
      const far = ["marginLeft", "marginTop", ...(moved ? ["left", "top"] : [])];
      if (far.some((name) => pixels(name) <= -FAR)) return "away";
      if (!inPane(above(element))) return "closed";
    }
    if (css.overflow !== "visible" && css.display !== "inline" && Math.min(box.width, box.height) <= 1) {
      const escapes = !moved && [...element.children].some(isLifted);
      if (!escapes) return Math.max(box.width, box.height) <= 1 ? "away" : "closed";
    }
    const filtered = Number(css.filter.match(/opacity\(([\d.]+)\)/)?.[1] ?? 1);
    return opacity(element) * filtered < FAINTEST ? "clear" : "";
  };
  // What is on its way in counts as arrived, and what follows a clear block is judged afresh.
  const opacity = remembered((element) => {
    if (!element || isRoot(element)) return 1;
    const outer = opacity(above(element)), own = Number(style(element).opacity);
    const arriving = own < 1 && element.getAnimations().some((each) => each.playState === "running"
      && each.effect.getComputedTiming().endTime < 10000);
    return (arriving ? 1 : own) * (outer < FAINTEST ? 1 : outer);
  });

  let pen;
  const rgba = remembered((colour) => {
    const plain = colour.match(/^rgba?\((.*)\)$/)?.[1].split(",").map(Number);
    if (plain) return [...plain.slice(0, 3), plain[3] ?? 1];
    pen ??= new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    pen.clearRect(0, 0, 1, 1);
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [red, green, blue, alpha] = pen.getImageData(0, 0, 1, 1).data;
    return [red, green, blue, alpha / 255];
  });
  const paints = (css) => css.backgroundImage !== "none" || rgba(css.backgroundColor)[3] > 0;
  // The colour behind an element's text, or null if that is a picture.
  const ground = remembered((element) => {
    if (!element) return /dark/.test(style(document.documentElement).colorScheme) ? null : [255, 255, 255];
    const css = style(element), paint = rgba(css.backgroundColor);
    if (css.backgroundImage !== "none") return null;
    if (paint[3] === 1) return paint;
    return ground(above(element))?.map((under, at) => under + (paint[at] - under) * paint[3]) ?? null;
  });
  const hasBackdrop = remembered((element) => Boolean(element) && !isRoot(element) && (
    ["::before", "::after"].map((part) => getComputedStyle(element, part))
      .some((css) => css.content !== "none" && css.position === "absolute" && paints(css))
    || (rgba(style(element).backgroundColor)[3] < 1 && hasBackdrop(above(element)))));
  let layers;
  const isOverLayer = (element, box) => {
    const pictures = "img, video, canvas, svg, iframe";
    layers ??= [...document.querySelectorAll("body *")]
      .filter((each) => each.matches(pictures) || paints(style(each))).slice(0, 2000)
      // A picture that was not loaded has no size of its own.
      .map((each) => [each, (each.localName === "img" && !each.naturalWidth && isLifted(each)
        ? each.parentElement : each).getBoundingClientRect()]);
    const x = (box.left + box.right) / 2, y = (box.top + box.bottom) / 2;
    return layers.some(([each, at]) => at.left <= x && x <= at.right && at.top <= y && y <= at.bottom
      && !each.contains(element) && !element.contains(each));
  };
  const isCutOut = remembered((element) => Boolean(element)
    && (style(element).backgroundClip === "text" || isCutOut(above(element))));

  // Why a text node cannot be read though its element shows: "closed", "away", "faint", or "".
  const range = document.createRange();
  // In a `closed` block there is no layout to go by, only size and colour.
  const illegible = (text, closed) => {
    const element = above(text);
    if (!element || !text.data.trim() || element.closest("select, textarea, svg, math, head, script")) return "";
    const css = style(element);
    if (!closed && css.visibility !== "visible") return "closed";
    if (parseFloat(css.fontSize) < SMALLEST) return "faint";
    range.selectNodeContents(text);
    const box = range.getBoundingClientRect(), laidOut = !closed && range.getClientRects().length;
    if (laidOut && (box.height < SMALLEST || (box.width < 1 && text.data.trim().length > 3))) return "faint";
    if (Math.abs(parseFloat(css.textIndent)) >= FAR && css.display !== "inline-block") return "away";
    if (css.textShadow !== "none" || parseFloat(css.webkitTextStrokeWidth) || isCutOut(element)) return "";
    const ink = rgba(css.webkitTextFillColor), behind = ground(element);
    if (ink[3] < FAINTEST) return "faint";
    if (!behind) return "";
    const contrast = Math.max(...[0, 1, 2].map((at) => Math.abs(ink[at] - behind[at]))) / 255 * ink[3];
    return contrast < FAINTEST && !hasBackdrop(element) && !isOverLayer(element, box) ? "faint" : "";
  };
  return {style, above, children, hiding, illegible};
}
