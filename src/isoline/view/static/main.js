// Asks for the overview once a second while the page is visible, and redraws when it differs.

import { ask } from "./api.js";
import { byId } from "./dom.js";
import { explain, refreshExplanation, startExplaining } from "./explain.js";
import { drawGraph, focusBox, lightUp } from "./graph.js";
import { drawDetails, drawProblems, drawProxies, drawSummary } from "./panels.js";

const EVERY_MS = 1000;
const TYPING_MS = 120;
const FIRST_LIMIT = 25;
const LAST_LIMIT = 400;

const search = byId("search");
// Requests to explain may hold credentials, so the history has only their keys.
const questions = new Map();
let limit = FIRST_LIMIT;
let overview, overviewText, selected, explained, timer, isTyping;
let latestQuestion = 0;

function refreshIn(milliseconds) {
  clearTimeout(timer);
  latestQuestion += 1;
  if (!document.hidden) timer = setTimeout(refresh, milliseconds, latestQuestion);
}

async function refresh(question) {
  try {
    const text = await ask("overview", { search: search.value, limit, details: selected ?? "" });
    if (question !== latestQuestion) return;
    showTrouble("");
    const hasChanged = text !== overviewText;
    if (hasChanged) {
      [overview, overviewText] = [JSON.parse(text), text];
      draw();
    }
    refreshExplanation(hasChanged);
  } catch (error) {
    if (question !== latestQuestion) return;
    showTrouble(`${error.message}. ${overview ? "This is what it last said. " : ""}Trying again…`);
  }
  refreshIn(EVERY_MS);
}

function showTrouble(text) {
  const banner = byId("banner");
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
  document.body.classList.toggle("stale", Boolean(text));
}

function draw() {
  const errors = overview.summary.problems.error;
  document.title = errors ? `(${errors}) isoline` : "isoline";
  byId("source").textContent = byId("source").title = overview.source;
  drawSummary(overview.summary);
  drawProblems(overview, searchFor);
  drawProxies(overview);
  drawGraph(overview, select);
  drawFooter();
  drawSelection();
}

function drawFooter() {
  const { found } = overview;
  const cut = ["gateways", "listeners", "routes"].filter((name) => found[name] > overview[name].length);
  const parts = cut.map((name) => `${overview[name].length} of ${found[name].toLocaleString("en")} ${name}`);
  const some = `${parts.join(", ")}, the worst first. Search to find the others.`;
  const none = search.value.trim() ? "No route matches." : "There are no routes yet.";
  byId("shown").textContent = cut.length ? some : found.routes ? "" : none;
  byId("more").hidden = !cut.length || limit >= LAST_LIMIT;
}

function drawSelection() {
  drawDetails(overview, selected, () => select(selected), searchFor);
  if (selected || !explained?.rule) lightUp(selected);
  else lightUp(explained.rule.object, stopsOf(explained));
}

function stopsOf({ gateway, listener, rule, backends, port }) {
  const position = listener?.field?.match(/\d+/)?.[0];
  const isTaken = (each) =>
    position ? each.id === `${listener.object}#${position}` : each.gateway === gateway && each.port === port;
  return [
    gateway,
    ...overview.listeners.filter(isTaken).map((each) => each.id),
    rule.object,
    ...backends.map((each) => `${each.kind}/${each.namespace}/${each.name}:${each.port}`),
  ];
}

/** Every step that the user takes is an entry in the history, so that Back undoes it. */
function go(changes, how = "pushState") {
  const { question, ...place } = { search: search.value, details: selected, question: history.state, ...changes };
  const address = `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
  history[how](question, "", address);
  followHistory();
}

function followHistory() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [words, previous] = [place.get("search") ?? "", selected];
  if (search.value !== words) search.value = words;
  selected = place.get("details") ?? undefined;
  isTyping = false;
  const hadFocus = byId("details").contains(document.activeElement);
  explain(questions.get(history.state));
  if (overview) drawSelection();
  if (hadFocus && !selected) focusBox(previous);
  refreshIn(0);
}

function select(id) {
  go({ details: id === selected ? undefined : id });
  if (!selected) return;
  document.querySelector(".box.chosen").scrollIntoView({ block: "nearest" }); // Clear of the details, on a phone.
  byId("details").focus({ preventScroll: true });
  byId("details").scrollTop = document.querySelector("aside").scrollTop = 0;
}

function searchFor(text) {
  limit = FIRST_LIMIT;
  go({ search: text });
}

function showAnswer(answer) {
  explained = answer;
  if (overview) drawSelection();
}

function askToExplain(question) {
  const key = crypto.randomUUID();
  questions.set(key, question);
  go({ question: key, details: undefined });
}

search.addEventListener("input", () => {
  limit = FIRST_LIMIT;
  go({}, isTyping ? "replaceState" : "pushState");
  isTyping = true;
  refreshIn(TYPING_MS);
});
search.addEventListener("change", () => (isTyping = false));
byId("more").addEventListener("click", () => {
  limit *= 2;
  refreshIn(0);
});
document.addEventListener("visibilitychange", () => refreshIn(0));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && selected) select(selected);
  if (event.key === "/" && !event.target.matches("input, textarea")) {
    event.preventDefault();
    search.select();
  }
});
window.addEventListener("popstate", followHistory);
startExplaining(askToExplain, showAnswer, searchFor);
followHistory();
