// Runs in the page's own world, before its scripts, and notes the work that they put off, for
// `activity.js` to ask about. They may replace any built-in, so none is looked up after the start.
() => {
  const KEY = "doorstep.timers", SOON = 1000;
  const {Proxy, Reflect, CustomEvent, performance: channel} = window, now = Date?.now;
  // If it comes late, the page may have its own of any of these names.
  const intact = now && Proxy?.revocable && Reflect?.ownKeys && Object?.entries
    && CustomEvent?.prototype?.stopPropagation && channel?.dispatchEvent;
  if (KEY in window || !intact) return;
  Object.defineProperty(window, KEY, {});
  const {apply} = Reflect, {addEventListener: listen, dispatchEvent: tell} = channel;
  const state = {
    timers: {__proto__: null},
    steps: 0,  // callbacks and messages, each of which may lead to another
    unseen: 0,  // when work last began whose end cannot be seen from here
  };
  const {timers} = state;
  let running = null;
  // Worlds share only the DOM and its events. `document.open` would drop a listener on the window.
  const answer = () => apply(tell, channel, [new CustomEvent("doorstep.told", {detail: state})]);
  apply(listen, channel, ["doorstep.asked", answer]);
  const wrap = (owner, names, trap) => {
    for (const name of names.split(" ")) {
      if (typeof owner?.[name] === "function") owner[name] = new Proxy(owner[name], {__proto__: null, apply: trap});
    }
  };
  const before = (owner, names, note) => wrap(owner, names, (real, self, given) => {
    note(given[0]);
    return apply(real, self, given);
  });
  const hidden = () => { state.unseen = now(); }, step = () => { state.steps++; };

  for (const name of ["setTimeout", "setInterval"]) {
    wrap(window, name, (real, self, given) => {
      const work = given[0];
      if (typeof work !== "function") return hidden(), apply(real, self, given);
      // A timer that another sets has that one's cause, so polling is never taken for new work.
      const delay = +given[1] || 0, cause = running?.timer.cause ?? now();
      const fresh = !running || (running.timer.fresh && running.work !== work && now() - cause < SOON);
      const timer = {delay, cause, fresh, set: now()};
      given[0] = function (...passed) {
        if (name === "setTimeout") delete timers[id];
        step();
        running = {timer, work};
        try {
          return apply(work, this, passed);
        } finally {
          running = null;
          timer.set = now();
          timer.fresh = false;
        }
      };
      const id = apply(real, self, given);
      timers[id] = timer;
      return id;
    });
  }
  before(window, "clearTimeout clearInterval", (id) => delete timers[+id]);
  before(window, "requestAnimationFrame", step);
  before(MessagePort.prototype, "postMessage", step);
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
  const deny = (event) => event.preventDefault();  // by a ticked box, or a canvas that the GPU draws
  apply(listen, channel, ["doorstep.unchecked", (event) => event.relatedTarget.checked && deny(event)]);
  wrap(HTMLCanvasElement.prototype, "getContext transferControlToOffscreen", (real, self, given) => {
    const made = apply(real, self, given);
    if (made && given[0] !== "2d") apply(listen, self, ["doorstep.flat", deny]);
    return made;
  });
}
