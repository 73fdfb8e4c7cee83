// Keeps a page as the server would now draw it. Nodes are changed in place and never rebuilt, so
// focus, typed text and scrolling stay. A node that holds any of those needs an id, as do its parents.

import { isSending } from "./sending.js";

const idOf = (node) => node.getAttribute?.("id");

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = fresh.data;
    return;
  }
  const theOfficers = node.matches("input:not([type=hidden])") ? ["checked", "value"] : [];
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (theOfficers.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  updateChildren(node, [...fresh.childNodes]);
}

function updateChildren(node, wanted) {
  const old = [...node.childNodes];
  for (const fresh of wanted) {
    const fits = (one) => one.nodeName === fresh.nodeName && idOf(one) === idOf(fresh);
    const at = (idOf(fresh) ? old : old.slice(0, 1)).findIndex(fits);
    if (at < 0) {
      node.insertBefore(fresh, old[0] ?? null);
      continue;
    }
    for (const gone of old.splice(0, at)) gone.remove();
    update(old.shift(), fresh);
  }
  for (const gone of old) gone.remove();
}

async function refresh(live) {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(10000) };
  const answer = await fetch(location.href, options);
  if (isSending()) return; // going to sign in would cancel the form, and a redraw would unlock it
  if (answer.redirected) return location.assign(answer.url); // the session has ended
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  update(live, page.getElementById("live"));
}

export async function keepFresh(afterwards) {
  const live = document.querySelector("#live[data-refresh]");
  while (live) {
    await new Promise((resume) => setTimeout(resume, Number(live.dataset.refresh)));
    try {
      await refresh(live);
      afterwards();
    } catch {
      document.getElementById("offline").hidden = false;
    }
  }
}
