// A form's field hides the form's property of the same name, such as `parentNode`, in every world.
// So in the isolated worlds where this runs, the DOM hands out a double for each form: an object
// with a form's prototype and no fields. The DOM takes it for the form, and the page never sees it.
() => {
  if (Object.hasOwn(window, "doorstepForms")) return;  // a frame's window can outlive its document
  // What takes or gives a form, as far as Playwright and our scripts ask.
  const KINDS = `EventTarget Node Element HTMLElement HTMLFormElement HTMLInputElement HTMLSlotElement
    Document DocumentFragment ShadowRoot Range Selection Event MutationObserver MutationRecord
    IntersectionObserver`;
  // Unlike `instanceof` and a map, these hold for another frame's nodes.
  const FORM = Symbol.for("doorstep.form"), DOUBLE = Symbol.for("doorstep.double");
  const isForm = (value) => value?.[Symbol.toStringTag] === "HTMLFormElement";
  const real = (value) => (typeof value === "object" && value?.[FORM]) || value;
  const double = (value) => {
    if (typeof value !== "object" || !value) return value;
    const kind = value[Symbol.toStringTag];
    if (kind === "HTMLFormElement") {
      return real(value)[DOUBLE] ??= Object.create(Object.getPrototypeOf(value), {[FORM]: {value}});
    }
    if (kind === "NodeList" || kind === "HTMLCollection" || Array.isArray(value)) {
      for (let at = value.length; at--;) if (isForm(value[at])) return Array.from(value, double);
    }
    return value;
  };
  const getter = (work) => function () { return double(work.call(real(this))); };
  const member = (work) => work && function (...given) {
    for (let at = 0; at < given.length; at++) given[at] = real(given[at]);
    return double(work.apply(real(this), given));
  };
  for (const {prototype} of KINDS.split(/\s+/).map((kind) => window[kind])) {
    for (const name of Object.getOwnPropertyNames(prototype)) {
      if (/^(on|constructor$)/.test(name)) continue;
      const {get, set, value} = Object.getOwnPropertyDescriptor(prototype, name);
      if (get) Object.defineProperty(prototype, name, {get: getter(get), set: member(set)});
      else if (typeof value === "function") prototype[name] = member(value);
    }
  }
  window.getComputedStyle = member(getComputedStyle);
  // The other way round, for a function that is called from outside the page.
  const doubled = (work) => function (...given) {
    const result = work.apply(double(this), given.map(double));
    return result instanceof Promise ? result.then(real) : real(result);
  };
  window.doorstepForms = {doubled, real};
}
