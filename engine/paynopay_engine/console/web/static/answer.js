// The form that answers a review. What is entered is kept in this tab until it has arrived.

const NOTHING = { action: "", reason: "" };
const restored = new WeakMap(); // the name of the draft that a form holds

function keepDraft(form) {
  const { action, reason } = form.elements;
  const draft = { action: action.value, reason: reason.value };
  sessionStorage.setItem(form.dataset.draft, JSON.stringify(draft));
}

// The server names a draft for its officer, its review and how many of their answers have arrived.
export function restoreDraft() {
  const form = document.getElementById("answer");
  const name = form?.dataset.draft;
  if (!name || name === restored.get(form)) return;
  const draft = JSON.parse(sessionStorage.getItem(name)) ?? (restored.has(form) && NOTHING);
  restored.set(form, name);
  if (!draft) return;
  for (const choice of form.elements.action) choice.checked = choice.value === draft.action;
  form.elements.reason.value = draft.reason;
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.dataset.draft) keepDraft(target.form);
});

document.addEventListener("click", ({ target }) => {
  if (target.name === "action") target.form.elements.reason.focus();
});

// The browser would move to the first choice, where a typed space would pick it.
document.addEventListener(
  "invalid",
  (event) => event.target.name === "action" && event.preventDefault(),
  { capture: true },
);

document.addEventListener("submit", ({ target }) => {
  if (target.id === "sign-out") sessionStorage.clear();
  if (target.dataset.draft) document.getElementById("send").disabled = true;
});

// So that reloading a refusal does not send the form again.
history.replaceState(null, "");
