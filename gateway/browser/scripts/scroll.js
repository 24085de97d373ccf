// Scrolls on to the page's end, a screen at a time, for at most `time` milliseconds. Says whether
// it moved. With no time it only notes whether there is further to go.
async (time) => {
  const deadline = performance.now() + time;
  const room = (pane) => pane.scrollHeight - pane.clientHeight - pane.scrollTop;
  const panes = [...document.querySelectorAll("body, body *")].filter((each) =>
    each.clientHeight > innerHeight / 2 && room(each) > 1
    && /auto|scroll/.test(getComputedStyle(each).overflowY)).slice(0, 3);
  const state = (window[Symbol.for("doorstep.scroll")] ??= {});
  const size = () => document.querySelectorAll("*").length;
  const before = size();
  let moved = false, left = false;
  for (const pane of [document.scrollingElement, ...panes].filter(Boolean)) {
    while (room(pane) > 1) {
      if (performance.now() >= deadline) {
        left = true;
        break;
      }
      const from = pane.scrollTop;
      pane.scrollBy({top: Math.max(pane.clientHeight, room(pane) / 30), behavior: "instant"});
      if (pane.scrollTop === from) break;
      moved = true;
      // Observers are told after a frame is drawn. A tab in the background draws none.
      await new Promise((done) => {
        requestAnimationFrame(() => setTimeout(done));
        setTimeout(done, 100);
      });
    }
  }
  state.size ??= before;
  state.unfinished = left && size() > state.size;
  return moved;
}
