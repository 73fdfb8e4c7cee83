// The form that answers a review. What is entered is kept in this tab until it has arrived.

let draftName;

function keepDraft({ action, reason }) {
  sessionStorage.setItem(draftName, JSON.stringify({ action: action.value, reason: reason.value }));
}

// The server names a draft for its officer, its review and how many of their answers have arrived.
export function restoreDraft() {
  const form = document.getElementById("answer");
  if (!form?.dataset.draft || form.dataset.draft === draftName) return;
  draftName = form.dataset.draft;
  form.reset();
  const { action, reason } = form.elements;
  const draft = JSON.parse(sessionStorage.getItem(draftName));
  action.value = draft?.action ?? action.value;
  reason.value = draft?.reason ?? reason.value;
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.dataset.draft) keepDraft(target.form.elements);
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
