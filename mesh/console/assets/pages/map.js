// Routes, the services that they lead to, and those services' instances. A page of the map is a page of
// services and a page of routes, with whatever they are linked to.

/** @import {Instance, MeshRoute, Route, ServiceSummary} from "weft-api" */
/** @import {Box} from "../parts/graph.js" */
/** @import {Tone} from "../parts/status.js" */

import { percent, rough, whole } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { href, param } from "../lib/place.js";
import { errorPercent } from "../lib/rates.js";
import { pager, searchBox } from "../parts/controls.js";
import { firstService } from "../parts/first-service.js";
import { graph } from "../parts/graph.js";
import { forcedBreakers } from "../parts/guards.js";
import { INSTANCE_STATES, serviceHealth } from "../parts/instances.js";
import { card, empty, heading, loaded } from "../parts/layout.js";
import { isFixed } from "../parts/routes.js";

/** @typedef {MeshRoute & {route: Route}} FullRoute */

const PAGE_SIZE = 10;
const MOST_SERVICES = 30;
const INSTANCES_EACH = 4;
const ROUTES_EACH = 10;
/** In place of the token of a list that has ended. */
const ENDED = "-";

export function mapPage() {
  const search = param("search").trim();
  const [serviceToken = "", routeToken = ""] = param("page").split(" ");
  /** @param {string} pageToken */
  const request = (pageToken) => ({ search, pageToken, pageSize: PAGE_SIZE });
  const services = serviceToken === ENDED ? undefined : live("discovery.ListServices", request(serviceToken));
  const routes = routeToken === ENDED ? undefined : live("monitor.ListMeshRoutes", request(routeToken));

  const tokens = [services?.data?.nextPageToken, routes?.data?.nextPageToken];
  const next = tokens.some(Boolean) ? tokens.map((token) => token || ENDED).join(" ") : "";
  const allRoutes = !search && !routeToken && !routes?.data?.nextPageToken;
  const content = [
    [services, routes].map((answer) => answer && loaded(/** @type {typeof services & {}} */ (answer), () => undefined)),
    (services?.data ?? routes?.data) && draw(services?.data?.services ?? [], routes?.data?.routes ?? [], allRoutes),
    pager(next),
  ];
  return [
    heading("Map", { tools: searchBox("Search routes and services") }),
    services?.data?.size?.serviceCount === 0 && firstService(),
    card(content),
  ];
}

/**
 * @param {ServiceSummary[]} summaries
 * @param {MeshRoute[]} listed
 * @param {boolean} allRoutes Whether `listed` has every route, so that no service needs to be asked about.
 */
function draw(summaries, listed, allRoutes) {
  const leading = (allRoutes ? [] : summaries).flatMap(({ name }) => {
    const request = { service: name, pageSize: ROUTES_EACH };
    return live("monitor.ListMeshRoutes", request, { name, every: SLOWLY }).data?.routes ?? [];
  });
  /** @type {Map<string, FullRoute>} */
  const byName = new Map();
  for (const { route, ...rest } of [...leading, ...listed]) if (route) byName.set(route.name, { route, ...rest });
  const routes = [...byName.values()];

  const reached = routes.flatMap(({ route }) => route.services);
  const names = [...new Set([...summaries.map(({ name }) => name), ...reached])].slice(0, MOST_SERVICES);
  if (!names.length && !routes.length)
    return empty(param("search") ? "Nothing matches." : "There is nothing to draw yet.");

  const guards = live("monitor.ListGuards", { services: names, onlyTroubled: true, pageSize: 1000 }).data?.guards ?? [];
  const forced = forcedBreakers().data?.breakers ?? [];
  const services = names.map((name) => {
    const own = guards.filter(({ service }) => service === name);
    const refusal =
      (forced.some((one) => one.service === name && one.state === "FORCED_STATE_OPEN") && "Breaker forced open") ||
      (own.some(({ breaker }) => breaker) && "Breaker open") ||
      (own.some(({ bulkhead }) => bulkhead) && "Bulkhead full");
    const fixed = routes.find(({ route }) => isFixed(route, name))?.route;
    const summary = summaries.find((summary) => summary.name === name);
    const avoided = own.flatMap(({ avoidedAddress }) => avoidedAddress ?? []);
    const { health, instances } = fixed ? fixedAddresses(fixed) : registered(name, summary, avoided);
    /** @type {Box} */
    const box = {
      name,
      href: href("services", name),
      tone: refusal ? "bad" : health[0],
      note: refusal ? `${refusal} · ${health[1]}` : health[1],
    };
    return { box, instances };
  });
  return graph(
    routes.map((one) => ({ box: routeBox(one), services: one.route.services })),
    services,
  );
}

/**
 * @param {FullRoute} route
 * @returns {Box}
 */
function routeBox({ route: { name, services, destination }, now }) {
  const errors = errorPercent(now);
  const notes = [
    now?.calls ? `${rough(now.calls)} calls/s` : "No calls",
    errors && `${percent(errors)} errors`,
    !services.length && `to ${destination}`,
  ];
  const tone = errors === undefined ? "idle" : errors >= 5 ? "bad" : errors ? "warn" : "good";
  return { name, href: href("routes", name), tone, note: notes.filter(Boolean).join(" · ") };
}

/**
 * @param {Route} route
 * @returns {{health: [Tone, string], instances: Box[]}}
 */
function fixedAddresses({ name, destination }) {
  const box = { name: destination, href: href("routes", name), note: "No health check" };
  return { health: ["idle", "Fixed addresses"], instances: [{ ...box, tone: "idle" }] };
}

/**
 * @param {string} service
 * @param {ServiceSummary | undefined} listed Absent if only a route has brought the service to this page.
 * @param {string[]} avoided
 * @returns {{health: [Tone, string], instances: Box[]}}
 */
function registered(service, listed, avoided) {
  const options = { name: service, every: SLOWLY };
  const named = listed ? undefined : live("discovery.ListServices", { search: service, pageSize: 100 }, options).data;
  const summary = listed ?? named?.services.find(({ name }) => name === service);
  if (!summary)
    return { health: named && !named.nextPageToken ? ["bad", "No instances"] : ["idle", "Unknown"], instances: [] };

  /** @param {boolean} onlyTroubled */
  const list = (onlyTroubled) => {
    const request = { service, onlyTroubled, pageSize: INSTANCES_EACH };
    return live("discovery.ListInstances", request, { ...options, name: `${service} ${onlyTroubled}` }).data?.instances;
  };
  // Where not all fit, those in trouble must be among the ones that do.
  const { instanceCount, servingCount } = summary;
  const crowded = instanceCount > INSTANCES_EACH;
  const found = [...((crowded && servingCount < instanceCount && list(true)) || []), ...(list(false) ?? [])];
  const shown = [...new Map(found.map((one) => [one.id, one])).values()].slice(0, INSTANCES_EACH - Number(crowded));

  const instances = shown.map((instance) => instanceBox(instance, avoided));
  if (crowded) {
    const name = `${whole(instanceCount - shown.length)} more`;
    instances.push({ name, href: href("services", service), tone: "info", note: "See all instances" });
  }
  return { health: serviceHealth(summary), instances };
}

/**
 * @param {Instance} instance
 * @param {string[]} avoided
 * @returns {Box}
 */
function instanceBox({ service, id, address, status, version, zone }, avoided) {
  const shunned = status === "INSTANCE_STATUS_SERVING" && avoided.includes(address);
  const [tone, state] = shunned ? /** @type {const} */ (["warn", "Avoided"]) : INSTANCE_STATES[status];
  const note = [state, version, zone].filter(Boolean).join(" · ");
  return { name: id, href: href("services", service, { search: id }), tone, note };
}
