// Signs in without leaving the page, so that a link to a run still leads there afterwards.
const form = document.querySelector("form");

async function whyRefused(response) {
  if (!response) return "The server cannot be reached. Try again.";
  // A proxy's own answer is no JSON.
  const { code, detail } = await response.json().catch(() => ({}));
  if (code === "wrong_token") return "That is not this server's token.";
  return `The token was not checked: ${detail ?? "the server did not answer"} (HTTP ${response.status}).`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form));
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  if (response?.ok) return location.reload();
  Object.assign(form.querySelector("[role=alert]"), { textContent: await whyRefused(response), hidden: false });
});
