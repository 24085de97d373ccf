// Changes to elements' styles and attributes that are made together, and can be undone.
() => {
  const MARK = "data-doorstep-style";
  const rules = new Map(), marks = new Map(), attributes = [], adopters = [];
  const sheet = new CSSStyleSheet();
  const set = (element, name, value) => attributes.push([element, name, value, element.getAttribute(name)]);
  return {
    // In `rule`, an ampersand that starts a selector stands for the element.
    add(element, rule) {
      if (!rules.has(rule)) rules.set(rule, rules.size);
      marks.set(element, `${marks.get(element) ?? ""} ${rules.get(rule)}`);
    },
    // The text as a value for `content`. A rule for each text would be tried on every element.
    text(element, name, value) {
      set(element, `data-doorstep-${name}`, value);
      return `attr(data-doorstep-${name})`;
    },
    // To remove an attribute would lose its place among the others.
    empty: (element, name) => element.hasAttribute(name) && set(element, name, ""),
    // Returns how many elements it restyled.
    apply() {
      const written = [...rules].map(([rule, n]) => rule.replace(/(?<!\\)&/g, `[${MARK}~="${n}"]`));
      // In a layer, what is important beats the page's own rules, and the rest yields to them.
      sheet.replaceSync(`@layer{${written.join("")}}`);
      for (const [element, mark] of marks) set(element, MARK, mark);
      for (const [element, name, value] of attributes) element.setAttribute(name, value);
      for (const root of new Set([...marks.keys()].map((each) => each.getRootNode()))) adopters.push(root);
      for (const root of adopters) root.adoptedStyleSheets.push(sheet);
      return marks.size;
    },
    undo() {
      for (const [element, name, value, was] of attributes.splice(0)) {
        if (was === null) element.removeAttribute(name);
        else if (element.getAttribute(name) === value) element.setAttribute(name, was);
      }
      for (const root of adopters.splice(0)) {
        root.adoptedStyleSheets = root.adoptedStyleSheets.filter((each) => each !== sheet);
      }
    },
  };
}
