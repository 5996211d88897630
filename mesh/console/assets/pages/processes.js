// The gateways, and every other running `weft up`.

/** @import {Node} from "weft-api" */
/** @import {Tone} from "../parts/status.js" */

import { whole } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { href } from "../lib/place.js";
import { ratesNow } from "../lib/rates.js";
import { pager, paging } from "../parts/controls.js";
import { eventTable } from "../parts/events.js";
import { card, empty, facts, footnote, heading, loaded, panel, tiles } from "../parts/layout.js";
import { status } from "../parts/status.js";
import { table } from "../parts/table.js";
import { ago, code, commas, link, second, tags } from "../parts/text.js";
import { rateColumns, rateTiles, trafficPanel } from "../parts/traffic.js";

/** @type {Record<Node["state"], [Tone, string]>} */
const STATES = {
  NODE_STATE_UNSPECIFIED: ["idle", "Unknown"],
  NODE_STATE_NOT_READY: ["warn", "Not ready"],
  NODE_STATE_READY: ["good", "Ready"],
  NODE_STATE_STOPPED: ["idle", "Stopped"],
  NODE_STATE_SILENT: ["bad", "Silent"],
};

export function processesPage() {
  const answer = live("monitor.ListNodes", paging());
  return [
    heading("Processes"),
    card(loaded(answer, ({ nodes, nextPageToken }) => [nodeTable(nodes), pager(nextPageToken)])),
    differingRoutes(),
  ];
}

/** @param {Node[]} nodes */
function nodeTable(nodes) {
  const names = nodes.map(({ name }) => name);
  const traffic = live("monitor.ListTraffic", { kind: "TRAFFIC_KIND_GATEWAY", names }).data?.traffic;
  return table(nodes, {
    key: ({ name }) => name,
    none: "No process has reported yet.",
    columns: [
      { title: "Process", kind: "main", cell: ({ name }) => link("processes", name) },
      {
        title: "State",
        kind: "tight",
        cell: ({ state, reportTime }) => [
          status(...STATES[state]),
          state !== "NODE_STATE_READY" && second("last heard ", ago(reportTime)),
        ],
      },
      { title: "Roles", kind: "wide", cell: ({ roles }) => tags(roles) },
      { title: "Version", kind: "tight", cell: ({ version }) => version },
      { title: "Zone", cell: ({ zone }) => zone },
      { title: "Started", kind: "tight", cell: ({ startTime }) => ago(startTime) },
      ...rateColumns((/** @type {Node} */ { name }) => ratesNow(traffic, name)),
    ],
  });
}

/** @param {string} [gateway] Only the routes that differ on this one. */
function differingRoutes(gateway) {
  const answer = live("monitor.ListMeshRoutes", { pageSize: 1000 }, { every: SLOWLY });
  const content = loaded(answer, ({ routes, nextPageToken }) => {
    const differing = routes.filter(({ differingGateways: all }) => (gateway ? all.includes(gateway) : all.length));
    return [
      table(differing.slice(0, 100), {
        key: ({ route }) => route?.name ?? "",
        none: gateway ? "No route is missing or different here." : "All gateways have the same routes.",
        columns: [
          { title: "Route", kind: "main", cell: ({ route }) => link("routes", route?.name ?? "") },
          { title: "Matches", kind: "wide", cell: ({ route }) => code(route?.matches ?? "") },
          {
            title: "Missing or different on",
            kind: "wide",
            cell: ({ differingGateways }) => commas(differingGateways.map((name) => link("processes", name))),
          },
        ],
      }),
      differing.length > 100 && footnote(`These are the first 100 of ${whole(differing.length)}.`),
      nextPageToken && footnote("Only the first 1,000 routes are compared here. The list of routes marks the others."),
    ];
  });
  return panel("Routes that differ", content);
}

/** @param {string} name */
export function processPage(name) {
  const answer = live("monitor.ListNodes", { pageSize: 1000 });
  const events = live("monitor.ListEvents", { search: name, pageSize: 15 });
  const node = answer.data?.nodes.find((node) => node.name === name);
  return [
    heading(name, {
      parent: { title: "Processes", href: href("processes") },
      beside: node && status(...STATES[node.state]),
    }),
    card(loaded(answer, () => (node ? about(node) : empty("It has not reported in the last ten minutes.")))),
    node?.roles.includes("gateway") && gatewayPanels(name),
    panel(
      "Recent events",
      loaded(events, ({ events }) =>
        eventTable(
          events.filter(({ node }) => node === name),
          "Nothing has happened here.",
        ),
      ),
    ),
  ];
}

/** @param {Node} node */
function about({ roles, version, zone, startTime, reportTime }) {
  return facts([
    ["Roles", tags(roles)],
    ["Version", version],
    ["Zone", zone],
    ["Started", ago(startTime)],
    ["Last heard", ago(reportTime)],
  ]);
}

/** @param {string} name */
function gatewayPanels(name) {
  const traffic = live("monitor.GetTraffic", { kind: "TRAFFIC_KIND_GATEWAY", name });
  return [tiles(rateTiles(ratesNow(traffic.data?.traffic))), trafficPanel(traffic), differingRoutes(name)];
}
