// Signs in without leaving the page, so that a link to a run still leads there afterwards.
const form = document.querySelector("form");
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  if (response.ok) return location.reload();
  Object.assign(form.querySelector("[role=alert]"), { hidden: false, textContent: "That is not this server's token." });
});
