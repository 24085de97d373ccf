// Where a person clicks to work a checkbox, radio button or file input that is drawn by something
// else: [element, x, y], with the point inside that element. Null if the control takes clicks itself.
(control) => {
  if (!control.matches("input:is([type=checkbox], [type=radio], [type=file])")) return null;
  const OTHER = "a[href], button, input, select, textarea, summary, [role=button], [role=link]";
  const hit = (x, y) => control.getRootNode().elementFromPoint(x, y);
  const spot = (element, takes) => {
    element.scrollIntoViewIfNeeded();
    const whole = element.getBoundingClientRect();
    for (const box of element.getClientRects()) {
      for (const part of [0.5, 0.02, 0.1, 0.25, 0.75, 0.9]) {
        const x = box.left + part * box.width, y = box.top + box.height / 2, top = hit(x, y);
        if (top && takes(top)) return [element, x - whole.left - element.clientLeft, y - whole.top - element.clientTop];
      }
    }
    return null;
  };
  // A link in a label, such as the terms to accept, is not the control.
  const within = (element) => (top) => element.contains(top)
    && (top === control || top.closest(OTHER) === element.closest(OTHER));
  control.scrollIntoViewIfNeeded();
  const box = control.getBoundingClientRect(), top = hit(box.left + box.width / 2, box.top + box.height / 2);
  if (top === control && Math.min(box.width, box.height) > 1) return null;
  for (const label of control.labels) {
    const found = spot(label, within(label));
    if (found) return found;
  }
  // With no label, a script listens on a small wrapper that holds this control alone.
  const wrapper = control.parentElement;
  const alone = wrapper?.querySelectorAll(OTHER).length === 1 && wrapper.offsetHeight < 100;
  return alone && top && wrapper.contains(top) ? spot(top, within(wrapper)) : null;
}
