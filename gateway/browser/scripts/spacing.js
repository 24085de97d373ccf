// Takes a page's legible text nodes in order, and says how each stands to the one before it where
// the markup has no space between them: "apart", "raised" (as pence are), or "".
// Generated text is given as `{data, parentElement}`, and goes by its element's box.
// With `inLine`, it leaves out what lies in different blocks.
(seen) => {
  const GAP = 0.2;  // of the type's size
  const SIGN = /^[-−+]/;
  const range = document.createRange();
  const lineBox = (text, at) => {
    if (!text.nodeType) return [...text.parentElement.getClientRects()].at(at);
    range.selectNodeContents(text);
    return [...range.getClientRects()].at(at);
  };
  const relation = (before, after, inLine) => {
    const end = before.data.slice(-1), start = after.nodeType ? after.data[0] : after.data.replace(SIGN, "0")[0];
    if (!/[\p{L}\p{N}%\p{Sc}]/u.test(end) || !/[\p{L}\p{N}\p{Sc}]/u.test(start)) return "";
    const [left, right] = [before, after].map(seen.above);
    if (left === right || right.closest("pre, code, sup, sub, svg, math")) return "";
    const numbers = /[\d%]/.test(end) && /[\d\p{Sc}]/u.test(start);
    const boxed = seen.block(left) !== seen.block(right);
    const single = before.data.trim().length === 1;  // a drop capital, or one wheel of a counter
    if ((boxed && inLine) || (!numbers && (!boxed || single))) return "";
    const one = lineBox(before, -1), other = lineBox(after, 0);
    if (!one || !other) return "";
    const css = seen.style(right), gap = GAP * parseFloat(css.fontSize);
    if (/^(super|sub)$/.test(css.verticalAlign)) return "";
    if (one.bottom <= other.top + gap || other.bottom <= one.top + gap) return boxed ? "apart" : "";
    const distance = Math.max(other.left - one.right, one.left - other.right);
    const raised = other.height < one.height && one.bottom - other.bottom > one.height / 4;
    if (numbers && raised && distance < 2 * gap) return "raised";
    const counter = single && after.data.trim().length === 1;
    return distance >= gap || (numbers && boxed && !counter) ? "apart" : "";
  };
  let last = null;
  return (text, inLine = false) => {
    if (!text.data) return "";
    const before = last;
    last = text;
    return before ? relation(before, text, inLine) : "";
  };
}
