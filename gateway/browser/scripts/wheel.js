// Scrolls the box around `start`, or with `whole` the document, by `pages` of what is in view.
// A document hands what it cannot use to a pane or frame that fills it. Gives `moved`, and `frame`
// if the caller is to go on in there.
([start, whole, across, down, pages]) => {
  const root = document.scrollingElement ?? document.documentElement, {above} = sight();
  const [place, view, size, flow] = down ? ["scrollTop", "clientHeight", "scrollHeight", "overflowY"]
    : ["scrollLeft", "clientWidth", "scrollWidth", "overflowX"];
  const isFrame = (box) => box.matches("iframe, frame");
  const able = (box) => box !== root && box[size] > box[view]
    && /auto|scroll/.test(getComputedStyle(box)[flow])
    && !(box === document.body && getComputedStyle(document.documentElement).overflow === "visible");
  const move = (box) => {
    const from = box[place];
    box.scrollBy({left: across * pages * box.clientWidth, top: down * pages * box.clientHeight, behavior: "instant"});
    return Math.abs(box[place] - from);
  };
  if (!whole) {
    let box = start;
    while (box && !able(box)) box = above(box);
    return {moved: move(box ?? root) > 0, stuck: !box && root[size] <= root[view]};
  }
  const far = move(root), moved = far > 0;
  if (far >= Math.min(pages, 0.25) * root[view] - 1) return {moved};
  const share = (box) => {
    const at = box.getBoundingClientRect();
    return Math.max(0, Math.min(at.right, innerWidth) - Math.max(at.left, 0)) / innerWidth
      * Math.max(0, Math.min(at.bottom, innerHeight) - Math.max(at.top, 0)) / innerHeight;
  };
  // Only what is on top counts, such as a dialog over a list.
  const found = new Set(), spots = [0.5, 0.2, 0.8];
  for (const [x, y] of spots.flatMap((x) => spots.map((y) => [x * innerWidth, y * innerHeight]))) {
    let box = document.elementFromPoint(x, y), inner;
    while ((inner = box?.shadowRoot?.elementFromPoint(x, y)) && inner !== box) box = inner;
    for (; box; box = above(box)) if (isFrame(box) || able(box)) found.add(box);
  }
  const least = root[size] > 1.25 * root[view] ? 0.4 : 0;  // a long page's small boxes are not the page
  const [pane] = [...found].filter((box) => share(box) > least).sort((a, b) => share(b) - share(a));
  if (pane && isFrame(pane)) return {moved, frame: pane};
  return {moved: (pane && move(pane) > 0) || moved};
}
