// The summary, the problems, the proxies and the details of the chosen box.

import { badge, button, byId, counted, element, facts, fieldAndPlace, fill, placeOf, redraw } from "./dom.js";

const STATUS_OF_STATE = { refusing: "error", disconnected: "warning", lagging: "warning", current: "ok" };

const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count);

export function drawSummary({ gateways, routes, proxies }) {
  const tally = (counts, one, many) => {
    const kinds = (status) => Object.keys(counts).filter((kind) => (STATUS_OF_STATE[kind] ?? kind) === status);
    const ailing = (status) => kinds(status).reduce((sum, kind) => sum + counts[kind], 0);
    const flags = ["error", "warning"].filter(ailing).map((status) => [badge(status), `${ailing(status)}`]);
    return element("li", counted(total(counts), one, many), flags.length ? flags : total(counts) && badge("ok"));
  };
  fill(byId("summary"), tally(gateways, "Gateway"), tally(routes, "route"), tally(proxies, "proxy", "proxies"));
}

export function drawProblems({ problems, found, summary }, searchFor) {
  const all = total(summary.problems);
  const scrolled = byId("problems").querySelector("ul")?.scrollTop ?? 0;
  const item = (each) =>
    element(
      "li",
      badge(each.severity),
      element(
        "div",
        element(
          "div.heading",
          each.object && button("link", () => searchFor(each.object), each.object),
          each.field && element("code", each.field),
          each.file && element("span.dim.place", placeOf(each)),
        ),
        element("p", each.message),
      ),
    );
  const list = element("ul.rows", problems.map(item), more(found.problems - problems.length));
  const count = found.problems === all ? `${all}` : `${found.problems} of ${all}`;
  const title = all ? ["Problems", element("span.count", count)] : [badge("ok"), "No problems"];
  redraw(byId("problems"), element("h2", title), problems.length && list);
  list.scrollTop = scrolled;
}

export function drawProxies({ proxies, found }) {
  const item = (each) => {
    const status = STATUS_OF_STATE[each.state];
    const name = [element("b", each.name), element(`span.state.${status}`, each.state)];
    const where = [each.gateway, each.address].filter(Boolean).join(" · ");
    return element("li", badge(status), element("div", name, element("p.dim", where), status !== "ok" && element("p", each.detail)));
  };
  const list = element("ul.rows", proxies.map(item), more(found.proxies - proxies.length));
  fill(byId("proxies"), element("h2", "Proxies"), proxies.length ? list : element("p.dim", "None."));
}

const more = (count) => count > 0 && element("li.dim", `and ${count.toLocaleString("en")} more: search to find them`);

export function drawDetails({ gateways, listeners, routes, backends, details }, id, onClose, searchFor) {
  const node = [...gateways, ...listeners, ...routes, ...backends].find((each) => each.id === id);
  byId("details").hidden = !node;
  if (!node) return;
  const isListener = listeners.includes(node);
  const isUnserved = node.gateways && !node.listeners.length;
  const { rules = [], ruleCount = 0, ...source } = details?.id === id ? details : {};
  const rule = (each) => element("div.rule", element("p", each.match), element("p", `→ ${each.action}`), fieldAndPlace(each));
  const cut = ruleCount > rules.length && `The first ${rules.length} of ${counted(ruleCount, "rule")}. Explain a URL to find its rule.`;
  redraw(
    byId("details"),
    element("h2", badge(node.status), isListener ? `Listener ${node.name}` : node.id, button("link.close", onClose, "Close")),
    node.note && element(`p.result.${node.status}`, node.note),
    facts([
      ["File", placeOf(source)],
      ["In", isListener && node.object],
      ["Address", node.addresses],
      ["Takes", isListener && `${node.protocol} on port ${node.port}, for ${node.hostname ?? "any host"}`],
      ["Serves", isListener && counted(node.routes, "route")],
      ["Ready", node.readyEndpoints !== undefined && counted(node.readyEndpoints, "endpoint")],
      ["Hosts", node.hostnames],
      ["Parents", node.gateways, isUnserved && element("span.dim", "No listener serves a rule of it.")],
      ["Rules", cut && element("b", cut), rules.map(rule)],
    ]),
    button("link", () => searchFor(isListener ? `${node.gateway} ${node.name}` : node.id), "Search for this"),
  );
}
