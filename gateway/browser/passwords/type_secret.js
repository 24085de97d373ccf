// Types into this field's own document. Keys would go wherever the focus is, which a page of
// another origin can change at any moment.
async (field, value) => {
  const inputs = [...(field.form ?? field.getRootNode()).querySelectorAll("input")];
  const boxes = inputs.slice(inputs.indexOf(field)).filter((each) => each.maxLength === 1);
  const spread = field.maxLength === 1;
  if (spread ? boxes.length < value.length : field.maxLength >= 0 && field.maxLength < value.length) {
    return "short";
  }
  for (const [box, text] of spread ? [...value].map((char, at) => [boxes[at], char]) : [[field, value]]) {
    box.focus();
    box.select();
    if (box.getRootNode().activeElement !== box) return "refused";
    box.style.setProperty("-webkit-text-security", "disc", "important");
    // Or Chromium puts it in the field again, as plain text, on going back to this page.
    if (box.type !== "password" && !/password/.test(box.autocomplete)) box.autocomplete = "off";
    if (!document.execCommand("insertText", false, text)) return "refused";
    await new Promise((resume) => setTimeout(resume)); // the page may enable the next box
  }
  return "typed";
}
