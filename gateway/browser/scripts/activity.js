// Runs before a document's own scripts and follows what may yet change it, so that a page with
// nothing left to do need not be watched for a quiet spell. Times are milliseconds since 1970.
// If it comes `late`, it knows only of new work.
(late) => {
  const KEY = Symbol.for("doorstep.activity"), SOON = 1000, LATER = 2500;
  if (window[KEY]?.document === document) return;  // a frame's window outlives its first, blank one
  const now = Date.now;
  let events = 0, left = 0, mutated = 0, click = null;
  const putOff = () => {  // as `timers.js` has it
    let state;
    const note = (event) => { state = event.detail; };
    performance.addEventListener("doorstep.told", note);
    performance.dispatchEvent(new Event("doorstep.asked"));
    performance.removeEventListener("doorstep.told", note);
    return state;
  };
  for (const name of ["message", "scroll"]) addEventListener(name, () => { events++; }, {capture: true, passive: true});
  window.navigation?.addEventListener("navigate", (event) => event.destination.sameDocument || (left = now()));
  addEventListener("submit", (event) => { click = [event, now()]; }, true);
  for (const name of ["click", "auxclick"]) {
    addEventListener(name, (event) => {
      if (event.composedPath().some((each) => each.matches?.("[href], [type=file]"))) click = [event, now()];
    }, true);
  }
  const observer = new MutationObserver(() => { mutated = now(); });
  observer.observe(document, {subtree: true, childList: true, characterData: true, attributes: true});

  const drawn = () => new Promise((done) => {
    requestAnimationFrame(() => setTimeout(done));
    setTimeout(done, 100);  // a frame that is out of view is not drawn
  });
  const moving = () => document.getAnimations().some((each) => each.playState === "running"
    && !/color|background|shadow|outline/.test(each.transitionProperty ?? "")
    && each.effect.getComputedTiming().endTime < SOON);
  // `awaited`: what was set going between `since` and `until` is about to happen.
  // `next`: how long it is before anything can happen at all.
  const sample = async (since, until) => {
    const was = putOff()?.steps + events;
    await drawn();
    const {timers = {}, steps, unseen} = putOff() ?? {};
    if (click && !click[0].defaultPrevented) left = Math.max(left, click[1]);
    const longest = mutated < since ? LATER : SOON, all = Object.values(timers);
    const awaited = all.some((each) => each.fresh && each.delay < longest && each.cause >= since && each.cause <= until);
    const unsure = late || steps === undefined || steps + events !== was || Math.max(unseen, left) >= since
      || moving() || document.readyState !== "complete" || document.querySelector("meta[http-equiv=refresh i]");
    const next = all.reduce((least, each) => Math.min(least, each.set + each.delay - now()), 1e9);
    return {awaited, mutated: mutated >= since, next: unsure ? 0 : next};
  };
  const isFlat = (canvas) => !late && canvas.dispatchEvent(new Event("doorstep.flat", {cancelable: true}));
  window[KEY] = Object.assign(sample, {isFlat, document});
}
