// The officer's place in a list: the highlighted row, and how far the table is scrolled sideways.
// In the queue it is also the page and the filter, to which the Queue link leads back.

const NAME = `place ${location.pathname}${location.search}`;
const rows = () => [...document.querySelectorAll("a.row")];
const place = JSON.parse(sessionStorage.getItem(NAME)) ?? { nearest: [], left: 0 };

function keep(change) {
  sessionStorage.setItem(NAME, JSON.stringify(Object.assign(place, change)));
}

// The row that was highlighted or, if it has left the list, the nearest that has not.
function placeRow() {
  return place.nearest.map((id) => document.getElementById(id)).find(Boolean);
}

export function moveAlongRows(step) {
  const all = rows();
  const next = all.indexOf(document.activeElement) + step;
  all[Math.max(0, Math.min(all.length - 1, next))]?.focus();
}

export function restorePlace(scrolling) {
  const list = document.getElementById("list");
  if (!list) return;
  if (document.activeElement === document.body) placeRow()?.focus({ preventScroll: !scrolling });
  list.scrollLeft = place.left;
}

if (location.pathname === "/" && document.getElementById("list")) {
  sessionStorage.setItem("queue", location.search);
} else {
  const address = `/${sessionStorage.getItem("queue") ?? ""}`;
  document.querySelector('[data-key="q"]')?.setAttribute("href", address);
}

document.addEventListener("focusin", ({ target }) => {
  const all = rows().map((row) => row.id);
  const at = all.indexOf(target.id);
  if (at >= 0) keep({ nearest: [...all.slice(at), ...all.slice(0, at).reverse()] });
});

document.addEventListener(
  "scroll",
  ({ target }) => target.id === "list" && keep({ left: target.scrollLeft }),
  { capture: true },
);
