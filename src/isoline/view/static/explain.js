// The box that asks `isoline explain` of the running model. Its answer follows later changes.

import { ask } from "./api.js";
import { button, byId, element, facts, fieldAndPlace, fill, redraw } from "./dom.js";

const MAX_LISTED = 5;
const REST_PER_WAIT = 9; // An answer that is slow to compute is asked for less often.
const MAX_REST_MS = 5000;
const FIELDS = ["url", "method", "headers", "gateway"];

const form = byId("explain").querySelector("form");
let question, shownText, restsUntil, onAnswer, searchFor;

export function startExplaining(whenAsked, whenAnswered, search) {
  [onAnswer, searchFor] = [whenAnswered, search];
  const readForm = () => whenAsked(Object.fromEntries(FIELDS.map((name) => [name, form.elements[name].value.trim()])));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    readForm();
  });
  form.gateway.addEventListener("change", readForm);
  form.url.addEventListener("input", () => form.url.value || !question || readForm());
}

/** Fills in the form with `asked`, which may be undefined, and answers it. */
export function explain(asked) {
  if (asked === question) return;
  [question, shownText] = [asked, undefined];
  for (const name of FIELDS) form.elements[name].value = asked?.[name] ?? "";
  if (asked?.url) refreshExplanation(true);
  else show(undefined);
}

export async function refreshExplanation(atOnce) {
  const [asked, started] = [question, performance.now()];
  if (!asked?.url || (!atOnce && started < restsUntil)) return;
  const { headers, ...fields } = asked;
  const lines = headers.split("\n").filter((line) => line.trim());
  let text, answer;
  restsUntil = Infinity;
  try {
    text = await ask("explain", [...Object.entries(fields), ...lines.map((line) => ["header", line])]);
    answer = JSON.parse(text);
  } catch (error) {
    text = error.message;
  }
  restsUntil = performance.now() + Math.min((performance.now() - started) * REST_PER_WAIT, MAX_REST_MS);
  if (asked !== question || text === shownText) return;
  shownText = text;
  show(answer, answer ? described(answer) : element("p.result.error", text));
}

function show(answer, ...content) {
  const candidates = answer?.candidates ?? [];
  fill(form.gateway, candidates.length > 1 && candidates.map((each) => new Option(each, each, false, each === answer.gateway)));
  form.gateway.hidden = candidates.length < 2;
  redraw(byId("answer"), ...content);
  onAnswer(answer);
}

function described(answer) {
  const { outcomes, rule, tls, listener, obstacles, request } = answer;
  const taken = outcomes.filter((each) => each.share);
  const failing = taken.filter((each) => each.cause);
  const status = failing.length === taken.length ? "error" : failing.length ? "warning" : "ok";
  const share = (each) => (taken.length > 1 ? `${Number((each.share * 100).toFixed(1))}% ` : "");
  const grpc = answer.grpcStatus && element("div", `gRPC status ${answer.grpcStatus}`);
  const ofEach = (lines) => [...new Set(taken.flatMap(lines))];
  const policies = new Map(taken.flatMap((each) => each.policies).map((each) => [each.object + each.field + layerOf(each), each]));
  const results = [...taken.map((each) => element("div", share(each) + summaryOf(each))), grpc];
  const isServed = !obstacles.length;
  return [
    isServed ? element(`div.result.${status}`, results) : element("div.result.error", "not served as configured"),
    facts([
      ["Because", obstacles],
      ["Configured", isServed ? [] : results],
      ["Request", request.url !== question.url && [request.method, request.url].filter(Boolean).join(" ")],
      ["Cause", ofEach((each) => each.cause?.message)],
      ["Fix", ofEach((each) => each.cause?.fix), failing.flatMap((each) => each.cause.findings).map(finding)],
      ["Listener", listener ? cited(listener) : answer.gateway],
      ["TLS", tls && (tls.terminated ? `ends here, with ${tls.certificates.join(", ")}` : "passed through")],
      ["Rule", rule && cited(rule, rule.match)],
      ["Policies", [...policies.values()].map((each) => cited(each, layerOf(each)))],
      ["Steps", ofEach((each) => each.steps.map((step) => `${step.name}: ${step.detail}${step.policy ? ` (${[step.policy, step.field].filter(Boolean).join(" ")})` : ""}`))],
      ["Sent as", ofEach(({ backendRequest: sent }) => sent && `${sent.method} ${sent.headers.host}${sent.path}`)],
      ["Lost", few(answer.nearMisses, (each) => cited(each, each.reason))],
      ["Left out", few(answer.leftOut, finding)],
    ]),
  ];
}

function summaryOf({ status, location, backend, cause, passedThrough }) {
  if (passedThrough) return "passed through to the Service";
  if (location) return `${status} to ${location}`;
  if (status) return `${status} from the proxy`;
  if (!backend || cause) return "the connection fails";
  return `forwarded to ${backend.namespace}/${backend.name}:${backend.port}`;
}

function layerOf({ object, layer, target, excepted }) {
  if (!object.startsWith("RoutePolicy/")) return layer;
  return `${layer}: ${target ? `on ${target}` : "named by a filter"}${excepted ? ", lifted by an exception" : ""}`;
}

function cited(source, comment) {
  const object = button("link", () => searchFor(source.object), source.object);
  return element("div.rule", object, comment && element("p", comment), fieldAndPlace(source));
}

const finding = (each) => cited(each, each.message);

const few = (items, describe) => [
  ...items.slice(0, MAX_LISTED).map(describe),
  items.length > MAX_LISTED && `and ${items.length - MAX_LISTED} more`,
];
