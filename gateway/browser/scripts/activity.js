// Runs before a document's own scripts and notes the work that they put off, so that a page with
// none left need not be watched for a quiet spell. Times are milliseconds since 1970.
// If it comes `late`, it knows only of new work.
(late) => {
  const KEY = Symbol.for("doorstep.activity"), SOON = 1000, LATER = 2500;
  if (window[KEY]) return;
  const now = Date.now, later = setTimeout.bind(window), frame = requestAnimationFrame.bind(window);
  const timers = new Map();
  let steps = 0;  // callbacks and messages, each of which may lead to another
  let unseen = 0;  // when work last began whose end cannot be seen from here
  let mutated = 0, running = null, click = null;
  const wrap = (owner, names, apply) => {
    for (const name of names.split(" ")) {
      if (typeof owner?.[name] === "function") owner[name] = new Proxy(owner[name], {apply});
    }
  };
  const before = (owner, names, note) => wrap(owner, names, (real, self, given) => {
    note(...given);
    return Reflect.apply(real, self, given);
  });
  const hidden = () => { unseen = now(); }, step = () => { steps++; };

  for (const name of ["setTimeout", "setInterval"]) {
    wrap(window, name, (real, self, [work, time, ...rest]) => {
      if (typeof work !== "function") return hidden(), Reflect.apply(real, self, [work, time, ...rest]);
      // A timer that another sets has that one's cause, so polling is never taken for new work.
      const delay = Number(time) || 0, cause = running?.cause ?? now();
      const fresh = !running || (running.fresh && running.work !== work && now() - cause < SOON);
      const timer = {work, delay, cause, fresh, set: now()};
      const id = Reflect.apply(real, self, [function (...given) {
        if (name === "setTimeout") timers.delete(id);
        step();
        running = timer;
        try {
          return Reflect.apply(work, this, given);
        } finally {
          running = null;
          Object.assign(timer, {set: now(), fresh: false});
        }
      }, time, ...rest]);
      timers.set(id, timer);
      return id;
    });
  }
  before(window, "clearTimeout clearInterval", (id) => timers.delete(Number(id)));
  before(window, "requestAnimationFrame", step);
  before(MessagePort.prototype, "postMessage", step);
  for (const name of ["message", "scroll"]) addEventListener(name, step, {capture: true, passive: true});
  for (const [owner, names] of [
    [window, "open close requestIdleCallback createImageBitmap"], [URL, "createObjectURL"],
    [window.WebAssembly, "compile compileStreaming instantiate instantiateStreaming"],
    ...Object.entries({
      HTMLElement: "click", HTMLInputElement: "showPicker", HTMLFormElement: "submit",
      HTMLCanvasElement: "toBlob", History: "back forward go", Document: "startViewTransition",
      Scheduler: "postTask yield", ServiceWorker: "postMessage", BroadcastChannel: "postMessage",
      IDBFactory: "open", IDBDatabase: "transaction", CacheStorage: "open match", Cache: "match put",
      SubtleCrypto: "decrypt deriveBits deriveKey digest encrypt generateKey importKey sign verify",
      FileReader: "readAsArrayBuffer readAsDataURL readAsText", Blob: "arrayBuffer bytes stream text",
      Clipboard: "read readText write writeText", Geolocation: "getCurrentPosition", LockManager: "request",
    }).map(([kind, names]) => [window[kind]?.prototype, names]),
  ]) before(owner, names, hidden);
  const deep = new WeakSet();  // canvases that the GPU draws
  wrap(HTMLCanvasElement.prototype, "getContext transferControlToOffscreen", (real, self, given) => {
    const made = Reflect.apply(real, self, given);
    if (made && given[0] !== "2d") deep.add(self);
    return made;
  });
  window.navigation?.addEventListener("navigate", (event) => event.destination.sameDocument || hidden());
  addEventListener("submit", (event) => { click = [event, now()]; }, true);
  for (const name of ["click", "auxclick"]) {
    addEventListener(name, (event) => {
      if (event.composedPath().some((each) => dom(each).matches?.("[href], [type=file]"))) click = [event, now()];
    }, true);
  }
  const observer = new MutationObserver(() => { mutated = now(); });
  observer.observe(window.document, {subtree: true, childList: true, characterData: true, attributes: true});

  const drawn = () => new Promise((done) => {
    frame(() => later(done));
    later(done, 100);  // a frame that is out of view is not drawn
  });
  const current = () => dom(window.document);  // a frame's window outlives its first, blank document
  const moving = () => current().getAnimations().some((each) => each.playState === "running"
    && !/color|background|shadow|outline/.test(each.transitionProperty ?? "")
    && each.effect.getComputedTiming().endTime < SOON);
  // `awaited`: what was set going between `since` and `until` is about to happen.
  // `next`: how long it is before anything can happen at all.
  Object.defineProperty(window, KEY, {value: async (since, until) => {
    const was = steps;
    await drawn();
    if (click && !click[0].defaultPrevented) unseen = Math.max(unseen, click[1]);
    const longest = mutated < since ? LATER : SOON, all = [...timers.values()];
    const awaited = all.some((each) => each.fresh && each.delay < longest && each.cause >= since && each.cause <= until);
    const unsure = steps !== was || late || unseen >= since || moving()
      || current().readyState !== "complete" || current().querySelector("meta[http-equiv=refresh i]");
    const next = all.reduce((least, each) => Math.min(least, each.set + each.delay - now()), 1e9);
    return {awaited, mutated: mutated >= since, next: unsure ? 0 : next};
  }});
  window[KEY].isFlat = (canvas) => !late && !deep.has(canvas);
}
