// A shortcut takes Alt. The letter alone will do only on lists, where nothing can be decided.

import { moveAlongRows } from "./place.js";

const FIELDS = "input:not([type=radio])";
const onAnItem = "item" in document.body.dataset;

function takeShortcut(event) {
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches(FIELDS)) target.select();
  else target.click();
}

// What is typed on an item goes to its reason or nowhere, and leaves no link for Enter to follow.
function takeTyping(event) {
  if (event.key.length > 1 || (event.key === " " && !event.target.matches("a"))) return;
  event.target.blur();
  document.getElementById("reason")?.focus();
}

function takeListKey(event) {
  const arrows = event.target.matches("a.row") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { j: 1, k: -1, ...arrows }[event.key];
  if (!step) return takeShortcut(event);
  event.preventDefault();
  moveAlongRows(step);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || !event.key) return;
  // Where Alt or Option types another character, `key` is that character, and no shortcut.
  if (event.altKey) takeShortcut(event);
  else if (event.target.matches(FIELDS)) event.key === "Escape" && event.target.blur();
  else if (onAnItem) takeTyping(event);
  else takeListKey(event);
});
