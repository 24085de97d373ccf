// What a person can see of the document, by computed style and layout.
() => {
  const SMALLEST = 4, FAINTEST = 0.06, FAR = 999;
  const remembered = (work) => {
    const known = new Map();
    return (key) => known.get(key) ?? (known.has(key) ? known : known.set(key, work(key))).get(key);
  };
  const style = remembered((element) => getComputedStyle(element));
  const above = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;
  const {body, documentElement} = document;
  const {scrollX, scrollY, innerWidth, innerHeight} = window;  // slow to read, and asked of each element
  const isRightToLeft = remembered((element) => style(element).direction === "rtl");
  const isRoot = (element) => element === body || element === documentElement;
  const isLifted = (element) => ["absolute", "fixed"].includes(style(element).position);
  const isCell = (element) => element.matches(
    "td, th, [role=cell], [role=gridcell], [role=columnheader], [role=rowheader]");
  const isDrawn = (element) => element.namespaceURI?.endsWith("/svg") && element.localName !== "foreignObject";
  // The element whose lines hold an element's text.
  const block = remembered((element) => (/^(inline|contents)$/.test(style(element).display)
    && above(element) ? block(above(element)) : element));
  const children = (node) => {
    const slotted = node.assignedNodes?.();
    if (slotted?.length) return slotted;
    const found = [];  // `childNodes` takes longer, since it makes a live list
    for (let child = (node.shadowRoot ?? node).firstChild; child; child = child.nextSibling) found.push(child);
    return found;
  };

  // In a box that scrolls or clips, what lies off the page is a slide or a row that can be reached.
  const inPane = remembered((element) => Boolean(element) && !isRoot(element)
    && (style(element).overflow !== "visible" || inPane(above(element))));
  const isOffPage = (box) => box.bottom + scrollY < 0
    || (isRightToLeft(documentElement) ? box.left + scrollX > innerWidth : box.right + scrollX < 0);

  const isClippedAway = (css) => {
    const clip = /absolute|fixed/.test(css.position) && css.clip.match(/-?[\d.]+/g)?.map(Number);
    return (clip?.length === 4 && (clip[1] - clip[3] <= 1 || clip[2] - clip[0] <= 1))
      || /^(inset\(([5-9]\d|100)%\)|circle\(0(px|%)|polygon\([0px%, ]*\))/.test(css.clipPath);
  };

  // "closed" takes no room, "clear" is transparent, and "away" is clipped or off the page.
  const hiding = (element) => {
    const css = style(element), pixels = (name) => parseFloat(css[name]);
    if (isRoot(element) || css.display === "contents" || element.closest("select")) return "";
    if (element.ownerSVGElement) return "";  // a drawing's text is judged piece by piece
    if (css.display === "none" || css.contentVisibility === "hidden") return "closed";
    if (isClippedAway(css)) return "away";
    const box = element.getBoundingClientRect(), moved = css.position !== "static";
    if (moved && (pixels("left") > 5 * FAR || pixels("left") <= -5 * FAR) && !inPane(above(element))) return "away";
    if (css.position === "fixed" && box.top > innerHeight + FAR) return "away";
    if (pixels("marginLeft") <= -FAR && box.left + scrollX <= -FAR && !inPane(above(element))) return "away";
    if (box.width && isOffPage(box)) {
      const far = ["marginLeft", "marginTop", ...(moved ? ["left", "top"] : [])];
      if (far.some((name) => pixels(name) <= -FAR)) return "away";
      if (!inPane(above(element))) return "closed";
    }
    if (css.overflow !== "visible" && css.display !== "inline" && Math.min(box.width, box.height) <= 1) {
      const escapes = !moved && [...element.querySelectorAll(":scope > *")].some(isLifted);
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
    if (!element) return /dark/.test(style(documentElement).colorScheme) ? null : [255, 255, 255];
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

  const contrast = (ink, behind) =>
    Math.max(...[0, 1, 2].map((at) => Math.abs(ink[at] - behind[at]))) / 255 * ink[3];
  const isBeside = (box, at) => box.left >= at.right - 1 || box.right <= at.left + 1;

  // An indent can push a line out of its block, to where the block or one around it clips.
  const clipper = remembered((element) => (!element || isRoot(element) ? null
    : /hidden|clip/.test(style(element).overflowX) ? element : clipper(above(element))));
  const isIndentedAway = (element, box) => {
    const holder = block(element), pane = clipper(holder);
    return style(holder).textIndent !== "0px" && isBeside(box, holder.getBoundingClientRect())
      && (isOffPage(box) || Boolean(pane && isBeside(box, pane.getBoundingClientRect())));
  };

  const shapes = remembered((drawing) => [...drawing.querySelectorAll(
    "rect, circle, ellipse, path, polygon, polyline, line, image, use, foreignObject")]
    .slice(0, 2000).map((each) => each.getBoundingClientRect()));
  const isClearWithin = remembered((element) => Boolean(element.ownerSVGElement)
    && (style(element).display === "none" || element.matches("mask, clipPath, pattern, marker")
      || opacity(element) < FAINTEST || isClearWithin(above(element))));
  // Text in a drawing has a fill and a stroke for its colour, and a scale of its own.
  const isLostInDrawing = (element, box, closed) => {
    const css = style(element);
    if (element.closest("title, style, defs, symbol")) return false;
    if (isClearWithin(element) || !parseFloat(css.fontSize)) return true;
    let drawing = element.ownerSVGElement ?? element;
    while (drawing.ownerSVGElement) drawing = drawing.ownerSVGElement;
    if (!closed) {
      const frame = drawing.getBoundingClientRect();
      const outside = isBeside(box, frame) || box.top >= frame.bottom || box.bottom <= frame.top;
      if (css.visibility !== "visible" || Math.min(box.height, 4 * box.width) < SMALLEST) return true;
      if (outside && (style(drawing).overflow !== "visible" || isOffPage(box))) return true;
    }
    const x = (box.left + box.right) / 2, y = (box.top + box.bottom) / 2, behind = ground(element);
    const shows = (paint, share) => {
      if (paint === "none" || paint.startsWith("url")) return paint !== "none" && share >= FAINTEST;
      const ink = rgba(paint);
      return ink[3] * share >= FAINTEST && (closed || !behind || contrast(ink, behind) >= FAINTEST
        || shapes(drawing).some((at) => at.left <= x && x <= at.right && at.top <= y && y <= at.bottom)
        || hasBackdrop(element) || isOverLayer(element, box));
    };
    return !shows(css.fill, css.fillOpacity) && !shows(css.stroke, css.strokeOpacity);
  };

  // Whether letters in the style `css` are clear, or the colour of what is behind them.
  const isFaint = (element, css, behind, box) => {
    if (css.textShadow !== "none" || parseFloat(css.webkitTextStrokeWidth) || isCutOut(element)) return false;
    const ink = rgba(css.webkitTextFillColor);
    return ink[3] < FAINTEST || (Boolean(behind) && contrast(ink, behind) < FAINTEST
      && !hasBackdrop(element) && !isOverLayer(element, box));
  };
  // A `::before` or `::after` has no box that a script can measure, so its style must tell.
  const isPartUnseen = (element, css) => {
    const pixels = (name) => parseFloat(css[name]), box = element.getBoundingClientRect();
    const {a, b, c, d, e, f} = new DOMMatrix(css.transform.includes("%") ? "none" : css.transform);
    const moves = ["textIndent", "marginLeft", "marginTop", ...(css.position === "static" ? [] : ["left", "top"])];
    const clips = css.overflow !== "visible" && css.display !== "inline";
    const paint = rgba(css.backgroundColor);
    const behind = paint[3] === 1 ? paint : paints(css) || css.backgroundClip === "text" ? null : ground(element);
    return css.visibility !== "visible" || css.opacity * opacity(element) < FAINTEST || isClippedAway(css)
      || pixels("fontSize") * Math.min(Math.hypot(a, b), Math.hypot(c, d)) < SMALLEST
      || [e, f, ...moves.map(pixels)].some((move) => move <= -FAR || move > 5 * FAR)
      || (clips && (Math.min(pixels("width"), pixels("height")) <= 1 || css.textIndent === "100%"))
      || isFaint(element, css, behind, box);
  };

  // Why a text node cannot be read though its element shows: "closed", "away", "faint", or "".
  const range = document.createRange();
  // In a `closed` block there is no layout to go by, only size and colour.
  const illegible = (text, closed) => {
    const element = above(text);
    if (!element || !text.data.trim() || element.closest("select, textarea, math, head, script")) return "";
    const css = style(element);
    range.selectNodeContents(text);
    const box = range.getBoundingClientRect();
    const laidOut = !closed && (box.height || range.getClientRects().length);
    if (isDrawn(element)) return isLostInDrawing(element, box, closed) ? "faint" : "";
    if (!closed && css.visibility !== "visible") return "closed";
    if (parseFloat(css.fontSize) < SMALLEST) return "faint";
    if (laidOut && (box.height < SMALLEST || (box.width < 1 && text.data.trim().length > 3))) return "faint";
    if (Math.abs(parseFloat(css.textIndent)) >= FAR && css.display !== "inline-block") return "away";
    if (laidOut && isIndentedAway(element, box)) return "away";
    return isFaint(element, css, ground(element), box) ? "faint" : "";
  };
  return {style, above, block, children, isCell, isDrawn, hiding, illegible, isPartUnseen};
}
