// Lays the map out in rows of one height, so that links can be drawn without measuring anything.

/** @import {Tone} from "./status.js" */

import { h } from "../lib/dom.js";
import { icon } from "./status.js";

/**
 * @typedef {{name: string, note: string, href: string, tone: Tone}} Box
 * @typedef {{from: number, to: number, tone: Tone}} Link From one row to another, in the next column.
 */

/** Between one service's rows and the next's. */
const SPACE = 0.3;

/**
 * @param {{box: Box, services: string[]}[]} routes
 * @param {{box: Box, instances: Box[]}[]} services
 */
export function graph(routes, services) {
  const names = services.map(({ box }) => box.name);
  /** @param {typeof routes[0]} route A route stands beside the first of its services. */
  const home = (route) => route.services.find((name) => names.includes(name));

  /** @type {Map<Box, number>} */
  const rows = new Map();
  let height = 0;
  /** @param {Box[][]} columns Each is centred on the longest. */
  const band = (...columns) => {
    const size = Math.max(...columns.map(({ length }) => length));
    for (const boxes of columns)
      boxes.forEach((box, index) => rows.set(box, height + (size - boxes.length) / 2 + index));
    if (size) height += size + SPACE;
    return columns.flat();
  };
  /** @param {string | undefined} name */
  const routesAt = (name) => routes.filter((route) => home(route) === name).map(({ box }) => box);
  /** @param {Box} box */
  const row = (box) => rows.get(box) ?? 0;

  // In the order of reading and of the tab key: a service's routes, the service, its instances.
  const bands = services.map(({ box, instances }) => {
    const own = routesAt(box.name);
    band(own, [box], instances);
    return h("div.band", { key: box.name }, [
      own.map((route) => node("route", route, row(route))),
      node("service", box, row(box)),
      instances.map((instance) => node("instance", instance, row(instance))),
    ]);
  });
  const alone = band(routesAt(undefined)).map((route) => node("route", route, row(route)));

  const toServices = routes.flatMap(({ box, services: reached }) =>
    services
      .filter((service) => reached.includes(service.box.name))
      .map((service) => ({ from: row(box), to: row(service.box), tone: box.tone })),
  );
  const toInstances = services.flatMap(({ box, instances }) =>
    instances.map((instance) => ({ from: row(box), to: row(instance), tone: instance.tone })),
  );
  height -= SPACE;
  const titles = ["Routes", "Services", "Instances"].map((title) => h("h2", {}, title));
  return h(
    "div.map",
    {},
    h("div.map-titles", {}, titles),
    h(
      "div.graph",
      { style: { "--rows": String(height) } },
      links("first", toServices, height),
      links("last", toInstances, height),
      bands,
      h("div.band", {}, alone),
    ),
  );
}

/**
 * @param {"route" | "service" | "instance"} kind
 * @param {Box} box
 * @param {number} row
 */
function node(kind, { name, note, href, tone }, row) {
  return h(
    `a.node.${kind}.${tone}`,
    { key: name, href, title: name, style: { "--row": String(row) } },
    icon(tone),
    h("b", {}, h("span.kind", {}, `${kind} `), name),
    h("small", {}, note),
  );
}

/**
 * @param {"first" | "last"} gap
 * @param {Link[]} all
 * @param {number} height
 */
function links(gap, all, height) {
  const paths = all.map(({ from, to, tone }) =>
    h(`path.${tone}`, { d: `M0 ${from + 0.5}C0.5 ${from + 0.5} 0.5 ${to + 0.5} 1 ${to + 0.5}` }),
  );
  return h(
    `svg.links.${gap}`,
    { viewBox: `0 0 1 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    paths,
  );
}
