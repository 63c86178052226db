// The box that asks `isoline explain` of the running model. Its answer follows later changes.

import { ask } from "./api.js";
import { button, byId, element, facts, fill, placeOf } from "./dom.js";

const MAX_LISTED = 5;

const form = byId("explain").querySelector("form");
let question, onAnswer, searchFor;

export function startExplaining(whenAnswered, search) {
  [onAnswer, searchFor] = [whenAnswered, search];
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    readForm();
  });
  form.gateway.addEventListener("change", readForm);
  form.url.addEventListener("input", () => form.url.value || readForm());
}

function readForm() {
  const field = (name) => form.elements[name].value.trim();
  const headers = field("headers").split("\n").filter((line) => line.trim());
  const parameters = ["url", "method", "gateway"].map((name) => [name, field(name)]);
  question = field("url") ? [...parameters, ...headers.map((line) => ["header", line])] : undefined;
  if (question) refreshExplanation();
  else show(undefined);
}

export async function refreshExplanation() {
  const asked = question;
  if (!asked) return;
  try {
    const answer = JSON.parse(await ask("explain", asked));
    if (asked === question) show(answer, described(answer));
  } catch (error) {
    if (asked === question) show(undefined, element("p.result.error", error.message));
  }
}

function show(answer, ...content) {
  const candidates = answer?.candidates ?? [];
  fill(form.gateway, candidates.length > 1 && candidates.map((each) => new Option(each, each, false, each === answer.gateway)));
  form.gateway.hidden = candidates.length < 2;
  fill(byId("answer"), ...content);
  onAnswer(answer);
}

function described(answer) {
  const { outcomes, rule, tls, listener } = answer;
  const taken = outcomes.filter((each) => each.share);
  const failing = taken.filter((each) => each.cause);
  const status = failing.length === taken.length ? "error" : failing.length ? "warning" : "ok";
  const share = (each) => (taken.length > 1 ? `${Number((each.share * 100).toFixed(1))}% ` : "");
  const grpc = answer.grpcStatus && element("div", `gRPC status ${answer.grpcStatus}`);
  const ofEach = (lines) => [...new Set(taken.flatMap(lines))];
  const policies = new Map(taken.flatMap((each) => each.policies).map((each) => [each.object + each.field + layerOf(each), each]));
  return [
    element(`div.result.${status}`, taken.map((each) => element("div", share(each) + summaryOf(each))), grpc),
    facts([
      ["Cause", ofEach((each) => each.cause?.message)],
      ["Fix", ofEach((each) => each.cause?.fix), failing.flatMap((each) => each.cause.findings).map(finding)],
      ["Listener", listener ? cited(listener) : answer.gateway],
      ["TLS", tls && (tls.terminated ? `ends here, with ${tls.certificates.join(", ")}` : "passed through")],
      ["Rule", rule && cited(rule, rule.match)],
      ["Policies", [...policies.values()].map((each) => cited(each, layerOf(each)))],
      ["Steps", ofEach((each) => each.steps.map((step) => `${step.name}: ${step.detail}${step.policy ? ` (${[step.policy, step.field].filter(Boolean).join(" ")})` : ""}`))],
      ["It sees", ofEach(({ backendRequest: sent }) => sent && `${sent.method} ${sent.headers.host}${sent.path}`)],
      ["Lost", few(answer.nearMisses, (each) => cited(each, each.reason))],
      ["Left out", few(answer.leftOut, finding)],
    ]),
  ];
}

function summaryOf({ status, location, backend, cause }) {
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
  const where = [source.field, placeOf(source)].filter(Boolean).join(" · ");
  return element("div.rule", object, comment && element("p", comment), element("p.dim", where));
}

const finding = (each) => cited(each, each.message);

const few = (items, describe) => [
  ...items.slice(0, MAX_LISTED).map(describe),
  items.length > MAX_LISTED && `and ${items.length - MAX_LISTED} more`,
];
