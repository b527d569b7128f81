// The header's button, on a server that has a token.
import { get } from "./api.js";
import { guarded } from "./dom.js";

const button = document.getElementById("sign-out");

async function signOut() {
  const response = await fetch("logout", { method: "POST" });
  if (!response.ok) throw new Error(`You are still signed in: the server did not answer (HTTP ${response.status}).`);
  // The next person at this browser must not find the playground's drafts.
  sessionStorage.clear();
  location.reload();
}

button.addEventListener("click", guarded(signOut));
guarded(async () => (button.hidden = !(await get("access")).needs_token))();
