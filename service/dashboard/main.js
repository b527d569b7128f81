// Shows the page that the URL names, and handles what all pages share: the theme and the search key.
import { resumeBrowserRuns } from "./browser/run.js";
import { fill, h } from "./dom.js";
import { arrive, leave } from "./places.js";
import { current } from "./router.js";
import { comparePage } from "./views/compare.js";
import { historyPage } from "./views/history.js";
import { latestPage } from "./views/latest.js";
import { overviewPage } from "./views/overview.js";
import { playgroundPage } from "./views/playground.js";
import { resultPage } from "./views/result.js";
import { runPage } from "./views/run.js";

const ROUTES = [
  [/^$/, overviewPage],
  [/^latest$/, latestPage],
  [/^runs$/, historyPage],
  [/^runs\/([\w-]+)$/, runPage],
  [/^runs\/([\w-]+)\/(\d+)$/, resultPage],
  [/^compare\/([\w-]+)\/([\w-]+)$/, comparePage],
  [/^playground$/, playgroundPage],
];
// The entry of the menu under which a page belongs, where that is not its own.
const SECTIONS = { compare: "runs", latest: "" };
const main = document.querySelector("main");
// Aborted when the user leaves a page, which ends that page's requests and listeners.
let leaving = new AbortController();

async function show(event) {
  if (event) leave(event.oldURL);
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const { path, query } = current();
  const [first] = path.split("/");
  const section = SECTIONS[first] ?? first;
  for (const item of document.querySelectorAll(".top nav a")) {
    item.ariaCurrent = item.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  main.ariaBusy = "true";
  // The page that was left shows until the next is ready, and its filters would write to the new address.
  main.inert = true;
  let content;
  try {
    const [pattern, page] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [];
    if (!page) throw new Error("There is no such page.");
    content = await page({ query, signal }, ...pattern.exec(path).slice(1));
  } catch (problem) {
    content = h(
      ".hero",
      h("h1", "This page cannot be shown"),
      h("p", problem.message),
      h("a", { href: "#/" }, "Overview"),
    );
  }
  if (signal.aborted) return;
  fill(main, content);
  main.ariaBusy = null;
  main.inert = false;
  document.title = `${main.querySelector("h1")?.textContent ?? ""} · opverify`;
  arrive(Boolean(event));
}

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.style.colorScheme
    ? root.style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.style.colorScheme);
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", show);
show();
resumeBrowserRuns();
