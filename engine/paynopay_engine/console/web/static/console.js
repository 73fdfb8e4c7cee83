// Keys, and keeping a page fresh. Every page works without this.

const one = (selector) => document.querySelector(selector);
const FIELDS = "input:not([type=radio])";

function moveAlongRows(step) {
  const rows = [...document.querySelectorAll("a.row")];
  const next = rows.indexOf(document.activeElement) + step;
  rows[Math.max(0, Math.min(rows.length - 1, next))]?.focus();
}

// Set when a form goes from under the officer's hands, so that the rest of a reason is no command.
let typingUntil = 0;

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches(FIELDS)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (Date.now() < typingUntil) {
    typingUntil = Date.now() + 1000;
    return;
  }
  const arrows = event.target.matches("a.row") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { j: 1, k: -1, ...arrows }[event.key];
  const target = one(`[data-key="${CSS.escape(event.key)}"]`);
  if (!step && !target) return;
  event.preventDefault();
  if (step) moveAlongRows(step);
  else if (target.matches(FIELDS)) target.select();
  else target.click();
  if (target?.name === "action") one("#reason").focus();
});

let leaving = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (leaving) event.preventDefault();
  leaving = true;
  setTimeout(() => (leaving = false), 5000); // the browser may have been told to stop
});

function takeFrom(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || part.isEqualNode(next)) continue;
    if (part.dataset.live && part.dataset.live === next.dataset.live) continue;
    const focused = part.contains(document.activeElement) && document.activeElement;
    // The element itself stays, so that a screen reader announces what changed in it.
    part.dataset.live = next.dataset.live;
    part.toggleAttribute("data-pending", next.hasAttribute("data-pending"));
    part.replaceChildren(...next.childNodes);
    if (focused) document.getElementById(focused.id)?.focus({ preventScroll: true });
    if (focused && focused.matches(FIELDS)) typingUntil = Date.now() + 1000;
  }
}

async function refresh() {
  try {
    const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(15000) };
    const answer = await fetch(location.href, options);
    if (answer.redirected) return location.assign(answer.url); // the session has ended
    one("#offline").hidden = answer.ok;
    const text = await answer.text();
    if (answer.ok && !leaving) takeFrom(new DOMParser().parseFromString(text, "text/html"));
  } catch {
    one("#offline").hidden = false;
  }
  refreshSoon();
}

function refreshSoon() {
  setTimeout(refresh, one("[data-pending]") ? 300 : 3000);
}

if (one("[data-refresh]")) refreshSoon();
