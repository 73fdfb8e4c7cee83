// Leaving a page cancels the form that it is sending. So a link that is followed meanwhile, as by
// Alt+N straight after Enter, waits until the console has answered.

const HELD = "held link";
const PATIENCE_MS = 15000; // longer than the console waits for Kafka
let sentAt = -Infinity;

export const isSending = () => Date.now() - sentAt < PATIENCE_MS;

// Go on only from a receipt. Any other page is the one place that says what went wrong.
export function followHeldLink() {
  const held = JSON.parse(sessionStorage.getItem(HELD));
  sessionStorage.removeItem(HELD);
  if (held?.from !== location.href || Date.now() - held.sentAt > PATIENCE_MS) return;
  if (!document.getElementById("own-receipt") || document.getElementById("refusal")) return;
  location.assign(document.getElementById(held.id)?.href ?? held.href);
}

document.addEventListener("submit", ({ target }) => {
  if (target.id === "answer") sentAt = Date.now();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !isSending()) return;
  event.preventDefault();
  const from = document.getElementById("answer").getAttribute("action");
  const held = { id: link.id, href: link.href, from: new URL(from, location).href, sentAt };
  sessionStorage.setItem(HELD, JSON.stringify(held));
});
