// Four columns of boxes, joined by curves. Routes set the order; the rest stand beside their first route.

import { badge, button, byId, counted, element, redraw } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const ROW = 60;
const BOX_HEIGHT = 50;
// The left and right edge of each column, in percent. The titles in graph.css follow them.
const COLUMNS = [[0, 17], [22, 40], [46, 71], [77, 100]];
const TITLES = ["Gateways", "Listeners", "Routes", "Backends"];
const RANK = { error: 0, warning: 1, ok: 2 };

let boxes = new Map();
let links = [];

export function drawGraph(overview, onSelect) {
  boxes = new Map(boxesOf(overview).map((box) => [box.id, box]));
  links = linksOf(overview).filter((link) => link.from && link.to);
  const height = arrange() * ROW;

  const curves = document.createElementNS(SVG, "svg");
  curves.setAttribute("viewBox", `0 0 100 ${height}`);
  curves.setAttribute("preserveAspectRatio", "none");
  curves.append(...links.toSorted((a, b) => RANK[b.status] - RANK[a.status]).map(drawLink));
  const drawColumn = (title, number) => [
    element("h2", title),
    ...column(number).sort((a, b) => a.row - b.row).map((box) => drawBox(box, onSelect)),
  ];
  redraw(byId("drawing"), curves, TITLES.map(drawColumn));
  byId("drawing").style.height = `${height}px`;
}

export const focusBox = (id) => boxes.get(id)?.drawn.focus();

/** Highlights the paths through one box or, given the ids of a request's `stops`, only that path. */
export function lightUp(id, stops) {
  const box = boxes.get(id);
  const around = box ? [...reached(box, "from", "to"), ...reached(box, "to", "from")] : [];
  const taken = around.filter((link) => !stops || [link.from, link.to].every((end) => stops.includes(end.id)));
  const lit = new Set([box, ...taken.flatMap((link) => [link, link.from, link.to])]);
  byId("drawing").classList.toggle("focused", Boolean(box) && !stops);
  for (const each of boxes.values()) each.drawn.classList.toggle("chosen", each === box);
  for (const each of [...boxes.values(), ...links]) each.drawn.classList.toggle("lit", lit.has(each));
}

function reached(box, near, far) {
  return links.filter((link) => link[near] === box).flatMap((link) => [link, ...reached(link[far], near, far)]);
}

function boxesOf({ gateways, listeners, routes, backends }) {
  const box = (node, column, title, subtitle) => ({ ...node, column, title, subtitle });
  const parts = (node) => node.object.split("/");
  return [
    ...gateways.map((each) => box(each, 0, parts(each)[2], parts(each)[1])),
    ...listeners.map((each) => box(each, 1, `${each.name} :${each.port}`, each.hostname ?? each.protocol)),
    ...routes.map((each) => {
      const others = each.hostnames.length > 1 ? ` +${each.hostnames.length - 1}` : "";
      const host = each.hostnames.length ? ` · ${each.hostnames[0]}${others}` : "";
      return box(each, 2, parts(each).slice(1).join("/"), parts(each)[0] + host);
    }),
    ...backends.map((each) => {
      const name = parts(each).slice(1).join("/");
      if (each.port === null) return box(each, 3, name, "does not exist");
      return box(each, 3, name, `:${each.port} · ${counted(each.readyEndpoints, "endpoint")} ready`);
    }),
  ];
}

function linksOf({ listeners, routes }) {
  const link = (from, to, status = boxes.get(to)?.status) => ({ from: boxes.get(from), to: boxes.get(to), status });
  return [
    ...listeners.map((each) => link(each.gateway, each.id)),
    ...routes.flatMap((route) => {
      const served = new Set(route.listeners.map((id) => boxes.get(id).gateway));
      const unserved = route.gateways.filter((id) => !served.has(id));
      return [
        ...route.listeners.map((id) => link(id, route.id)),
        ...unserved.map((id) => ({ ...link(id, route.id), unserved: true })),
        ...route.backends.map((id) => link(route.id, id)),
      ];
    }),
  ];
}

const column = (number) => [...boxes.values()].filter((box) => box.column === number);

/** Gives each box its row, and returns how many rows there are. */
function arrange() {
  const gateways = column(0).map((box) => box.id);
  const group = (route) => gateways.indexOf(route.gateways[0]);
  // A route starts below the listeners and backends of earlier routes, if it brings any of its own.
  const [seen, firstFree] = [new Set(), { routes: 0, listeners: 0, backends: 0 }];
  for (const route of column(2).sort((a, b) => group(a) - group(b) || RANK[a.status] - RANK[b.status])) {
    const brought = ["listeners", "backends"]
      .map((side) => [side, route[side].filter((id) => !seen.has(id)).length])
      .filter(([, count]) => count);
    route.row = Math.max(firstFree.routes, ...brought.map(([side]) => firstFree[side]));
    for (const [side, count] of [["routes", 1], ...brought]) firstFree[side] = route.row + count;
    for (const id of [...route.listeners, ...route.backends]) seen.add(id);
  }
  for (const [number, near, far] of [[3, "to", "from"], [1, "from", "to"], [0, "from", "to"]]) {
    const wanted = (box) => Math.min(...links.filter((link) => link[near] === box).map((link) => link[far].row));
    const wishes = column(number).map((box) => [wanted(box), box]);
    let free = 0;
    for (const [row, box] of wishes.sort((a, b) => a[0] - b[0] || 0)) {
      box.row = Number.isFinite(row) ? Math.max(row, free) : free;
      free = box.row + 1;
    }
  }
  return Math.max(0, ...[...boxes.values()].map((box) => box.row + 1));
}

function drawBox(box, onSelect) {
  const [left, right] = COLUMNS[box.column];
  const text = element("span.text", element("b", box.title), element("small", box.subtitle));
  box.drawn = button(`box.${box.status}`, () => onSelect(box.id), badge(box.status), text);
  box.drawn.dataset.id = box.id;
  box.drawn.title = [box.object, box.subtitle, box.note].filter(Boolean).join("\n");
  Object.assign(box.drawn.style, {
    left: `${left}%`,
    width: `${right - left}%`,
    top: `${box.row * ROW}px`,
    height: `${BOX_HEIGHT}px`,
  });
  return box.drawn;
}

function drawLink(link) {
  const [x1, x2] = [COLUMNS[link.from.column][1], COLUMNS[link.to.column][0]];
  const [y1, y2] = [link.from, link.to].map((box) => box.row * ROW + BOX_HEIGHT / 2);
  const curve = (xa, ya, xb, yb) => `C${(xa + xb) / 2} ${ya} ${(xa + xb) / 2} ${yb} ${xb} ${yb}`;
  // An edge that skips the listeners passes between two rows, so that it seems to touch none.
  const [gap, [left, right]] = [y2 + ROW / 2, COLUMNS[1]];
  const way = link.unserved
    ? `${curve(x1, y1, left, gap)} H${right} ${curve(right, gap, x2, y2)}`
    : curve(x1, y1, x2, y2);
  link.drawn = document.createElementNS(SVG, "path");
  link.drawn.setAttribute("d", `M${x1} ${y1} ${way}`);
  link.drawn.classList.add(link.status);
  link.drawn.classList.toggle("unserved", Boolean(link.unserved));
  return link.drawn;
}
