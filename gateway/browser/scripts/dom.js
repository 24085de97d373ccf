// A node with the browser's own properties. A form's field hides the form's property of the same
// name, and a named picture, form or frame hides the document's. So a node that may be a form or a
// document is always read as `dom(node).name`. The node itself is what to compare or pass on.
(node) => {
  const kind = node?.[Symbol.toStringTag];  // unlike `instanceof`, this holds in other frames
  if (kind !== "HTMLFormElement" && kind !== "HTMLDocument") return node;
  if (!Proxy?.revocable || !Reflect?.get) return node;  // an old page may have its own of either name
  return new Proxy(Object.getPrototypeOf(node), {
    get(prototype, name) {
      const value = Reflect.get(prototype, name, node);
      return typeof value === "function" ? value.bind(node) : value;
    },
    set: (prototype, name, value) => Reflect.set(prototype, name, value, node),
  });
}
