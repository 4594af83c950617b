// Picks the page that the address names, and keeps it fresh.
//
// A page is {title, draw, filtered, below}. What draw returns is replaced at each refresh; below is not.
import { get } from "./api.js";
import { el, note, present } from "./elements.js";
import { groupPage, groupsPage } from "./groups.js";
import { mirrorsPage } from "./mirrors.js";
import { overviewPage } from "./overview.js";
import { remember } from "./plots.js";
import { tablesPage } from "./tables.js";
import { topicPage, topicsPage } from "./topics.js";
import { volumesPage } from "./volumes.js";

const refreshMs = 2000;
const sections = new Map([
  ["", [overviewPage]], ["topics", [topicsPage, topicPage]], ["groups", [groupsPage, groupPage]],
  ["tables", [tablesPage]], ["mirrors", [mirrorsPage]], ["volumes", [volumesPage]],
]);
const [main, who, trouble] = ["main", "#who", "#trouble"].map((selector) => document.querySelector(selector));

let leave = () => {};

function pageAt(section, name) {
  try {
    return name === undefined ? sections.get(section)[0]() : sections.get(section)[1](decodeURIComponent(name));
  } catch {
    return { title: "Not found", draw: () => el("section.card", note("The console has no such page.")) };
  }
}

// replace leaves alone what is being selected, and keeps the scroll positions and the keyboard's place.
function replace(region, content) {
  if (!getSelection().isCollapsed && region.contains(getSelection().anchorNode)) return;
  const all = (selector) => [...region.querySelectorAll(selector)];
  const focused = all("a, button").indexOf(document.activeElement);
  const scrolled = all(".scroll").map((box) => [box.scrollLeft, box.scrollTop]);
  region.replaceChildren(...present([content]));
  all(".scroll").forEach((box, i) => box.scrollTo(...(scrolled[i] ?? [0, 0])));
  all("a, button")[focused]?.focus({ preventScroll: true });
}

function open() {
  leave();
  const [, section = "", name] = location.hash.split("/");
  const page = pageAt(section, name);
  const [live, badges] = [el("div.live", note("Loading…")), el("span.bar")];
  const filter = el("input.end", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name", input: refresh });
  let [timer, turn] = [0, 0];
  leave = () => {
    clearTimeout(timer);
    turn++;
  };

  async function refresh() {
    leave();
    const [mine, began] = [turn, performance.now()];
    let content, failure;
    try {
      const [cluster, stock] = await Promise.all([get("cluster"), get("topics")]);
      remember(stock);
      who.textContent = `Cluster ${cluster.id} · broker ${cluster.answered_by} · ${cluster.principal}`;
      content = await page.draw({
        cluster,
        topics: stock.topics,
        matches: (text) => text.toLowerCase().includes(filter.value.toLowerCase()),
        beside: (pills) => replace(badges, pills),
      });
    } catch (error) {
      if ([403, 404].includes(error.status)) content = el("section.card", note(error.message, "bad"));
      else failure = error;
    }
    if (mine !== turn) return;
    if (!failure) replace(live, content);
    trouble.textContent = failure ? `What follows may be out of date: ${failure.message}` : "";
    trouble.hidden = !failure;
    main.classList.toggle("stale", Boolean(failure));
    timer = setTimeout(refresh, Math.min(Math.max(refreshMs, 4 * (performance.now() - began)), 15000)); // A slow cluster is asked less.
  }

  document.title = `${page.title} · Tarn`;
  for (const a of document.querySelectorAll("nav a")) a.ariaCurrent = a.hash === `#/${section}` ? "page" : null;
  main.replaceChildren(...present([el("div.bar", el("h1", page.title), badges, page.filtered && filter), live, page.below]));
  refresh();
}

addEventListener("hashchange", open);
open();
