/** @import {MeshRoute, ServiceSummary, Traffic} from "weft-api" */

import { counted } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { href, param } from "../lib/place.js";
import { ratesNow } from "../lib/rates.js";
import { onlyTroubled, pager, searchBox, searching, troubledBox } from "../parts/controls.js";
import { failuresPanel } from "../parts/failures.js";
import { firstService } from "../parts/first-service.js";
import { forcedBreakers, forcedState, guardsPanel } from "../parts/guards.js";
import { instanceList, serviceHealth } from "../parts/instances.js";
import { card, heading, loaded, panel, tiles } from "../parts/layout.js";
import { routeTable } from "../parts/routes.js";
import { status } from "../parts/status.js";
import { table } from "../parts/table.js";
import { link, muted, second, tags } from "../parts/text.js";
import { rateColumns, rateTiles, trafficOf, trafficPanel } from "../parts/traffic.js";

/** Each costs a call at every refresh. */
const CHARTED_ROUTES = 6;

export function servicesPage() {
  const answer = live("discovery.ListServices", { ...searching(), onlyTroubled: onlyTroubled() });
  const size = answer.data?.size;
  return [
    heading("Services", {
      beside: size && muted(counted(size.serviceCount, "service")),
      tools: [troubledBox(), searchBox("Search services")],
    }),
    size?.serviceCount === 0
      ? firstService()
      : card(loaded(answer, ({ services, nextPageToken }) => [serviceTable(services), pager(nextPageToken)])),
  ];
}

/** @param {ServiceSummary[]} services */
function serviceTable(services) {
  const names = services.map(({ name }) => name);
  const traffic = live("monitor.ListTraffic", { kind: "TRAFFIC_KIND_SERVICE", names, pageSize: 1000 }).data?.traffic;
  const guards = live("monitor.ListGuards", { services: names, onlyTroubled: true, pageSize: 1000 }).data?.guards ?? [];
  const forced = forcedBreakers().data?.breakers ?? [];

  /** @param {ServiceSummary} service */
  const guarded = ({ name }) => {
    const ruling = forced.find(({ service }) => service === name);
    const own = guards.filter(({ service }) => service === name);
    if (ruling) return forcedState(ruling);
    if (own.some(({ breaker }) => breaker)) return status("bad", "Breaker open");
    if (own.some(({ bulkhead }) => bulkhead)) return status("bad", "Bulkhead full");
    return own.length > 0 && status("warn", "Instance avoided");
  };
  return table(services, {
    key: ({ name }) => name,
    none: "No service matches.",
    columns: [
      { title: "Service", kind: "main", cell: ({ name }) => link("services", name) },
      { title: "Health", kind: "tight", cell: (one) => [status(...serviceHealth(one)), second(guarded(one))] },
      { title: "Versions", cell: ({ versions }) => tags(few(versions)) },
      {
        title: "Exposed",
        kind: "wide",
        cell: ({ exposed, grpcServices }) => few(grpcServices).join(", ") || muted(exposed ? "Yes" : "No"),
      },
      ...rateColumns((/** @type {ServiceSummary} */ { name }) => ratesNow(traffic, name)),
    ],
  });
}

/** @param {string[]} names */
const few = (names) => (names.length > 5 ? [...names.slice(0, 4), `${names.length - 4} more`] : names);

/** @param {string} name */
export function servicePage(name) {
  const summaries = live("discovery.ListServices", { search: name, pageSize: 1000 }, { every: SLOWLY }).data?.services;
  const summary = summaries?.find((service) => service.name === name);
  const traffic = live("monitor.GetTraffic", { kind: "TRAFFIC_KIND_SERVICE", name });
  const instances = live("discovery.ListInstances", { ...searching(20), service: name, onlyTroubled: onlyTroubled() });
  const routes = live("monitor.ListMeshRoutes", { service: name, pageSize: 20, pageToken: param("routes") });
  const versions = traffic.data?.traffic ?? [];

  return [
    heading(name, {
      parent: { title: "Services", href: href("services") },
      beside: summary && status(...serviceHealth(summary)),
    }),
    tiles(rateTiles(ratesNow(versions), versions.length > 1 ? "slowest version" : undefined)),
    panel("Instances", instanceList(instances, { withService: false }), [troubledBox(), searchBox("Search instances")]),
    trafficPanel(traffic, { refusals: refusalsOn(routes.data?.routes ?? []) }),
    versions.length > 1 && panel("Versions", versionTable(versions)),
    failuresPanel({ service: name }),
    guardsPanel([name]),
    panel(
      "Routes",
      loaded(routes, (page) => [routeTable(page.routes, "No route leads here."), pager(page.nextPageToken, "routes")]),
    ),
  ];
}

/** @param {MeshRoute[]} routes */
function refusalsOn(routes) {
  const worst = routes.toSorted((a, b) => (b.now?.errors ?? -1) - (a.now?.errors ?? -1)).slice(0, CHARTED_ROUTES);
  const names = worst.flatMap(({ route }) => route?.name ?? []);
  const scope = routes.length > worst.length ? `${worst.length} of its routes` : "its routes";
  return { traffic: trafficOf("TRAFFIC_KIND_ROUTE", names), unit: `per second, on ${scope}` };
}

/** @param {Traffic[]} versions */
function versionTable(versions) {
  return table(
    versions.toSorted((a, b) => a.version.localeCompare(b.version)),
    {
      key: ({ version }) => version,
      none: "",
      columns: [
        { title: "Version", kind: "main", cell: ({ version }) => version || muted("No version") },
        ...rateColumns((/** @type {Traffic} */ { now }) => now),
      ],
    },
  );
}
