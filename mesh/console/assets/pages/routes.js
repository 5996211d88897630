/** @import {MeshRoute, Route} from "weft-api" */

import { counted } from "../lib/format.js";
import { live } from "../lib/live.js";
import { href, param } from "../lib/place.js";
import { ratesNow } from "../lib/rates.js";
import { pager, searchBox, searching } from "../parts/controls.js";
import { failuresPanel } from "../parts/failures.js";
import { guardsPanel } from "../parts/guards.js";
import { card, empty, facts, heading, loaded, notice, tiles } from "../parts/layout.js";
import { origin, routeTable } from "../parts/routes.js";
import { code, commas, link } from "../parts/text.js";
import { rateTiles, trafficOf, trafficPanel } from "../parts/traffic.js";

export function routesPage() {
  const answer = live("monitor.ListMeshRoutes", searching());
  const none = param("search") ? "No route matches." : "No gateway has a route.";
  return [
    heading("Routes", { tools: searchBox("Search routes") }),
    card(loaded(answer, ({ routes, nextPageToken }) => [routeTable(routes, none), pager(nextPageToken)])),
  ];
}

/** @param {string} name */
export function routePage(name) {
  const answer = live("monitor.ListMeshRoutes", { name });
  const traffic = live("monitor.GetTraffic", { kind: "TRAFFIC_KIND_ROUTE", name });
  const services = answer.data?.routes.at(0)?.route?.services ?? [];
  const bulkheads = {
    traffic: trafficOf("TRAFFIC_KIND_SERVICE", services.slice(0, 4)),
    unit: "the fullest at its services",
  };
  const absent = name === "(none)" ? "These are the calls that found no route." : "No gateway has this route now.";
  return [
    heading(name, { parent: { title: "Routes", href: href("routes") } }),
    card(loaded(answer, ({ routes: [found] }) => (found?.route ? about(found.route, found) : empty(absent)))),
    tiles(rateTiles(ratesNow(traffic.data?.traffic))),
    trafficPanel(traffic, { bulkheads }),
    failuresPanel({ route: name }),
    services.length > 0 && guardsPanel(services, name),
  ];
}

/**
 * @param {Route} route
 * @param {MeshRoute} meshRoute
 */
function about({ name, matches, destination, services, learned }, { differingGateways }) {
  const gateways = commas(differingGateways.map((gateway) => link("processes", gateway)));
  return [
    facts([
      ["Matches", code(matches)],
      ["Goes to", destination],
      ["Services", services.length > 0 && commas(services.map((service) => link("services", service)))],
      ["Origin", origin({ name, learned })],
    ]),
    gateways.length > 0 && notice("warn", `Missing or different on ${counted(gateways.length, "gateway")}:`, gateways),
  ];
}
