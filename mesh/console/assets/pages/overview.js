// What is wrong now comes first.

/** @import {Failure, Reply} from "weft-api" */
/** @import {Live} from "../lib/live.js" */

import { h } from "../lib/dom.js";
import { NOTHING, whole } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { here, href, param } from "../lib/place.js";
import { ratesNow } from "../lib/rates.js";
import { eventTable } from "../parts/events.js";
import { failureTable, isCallersFault, isCurrent } from "../parts/failures.js";
import { firstService } from "../parts/first-service.js";
import { heading, loaded, notice, panel, tiles } from "../parts/layout.js";
import { findProblems, problemTable } from "../parts/problems.js";
import { isFixed } from "../parts/routes.js";
import { rateTiles, trafficPanel } from "../parts/traffic.js";

const FAILURES = 200;
const FAILURES_SHOWN = 8;

export function overviewPage() {
  const nodes = live("monitor.ListNodes", { pageSize: 1000 });
  const traffic = live("monitor.GetTraffic", {});
  const events = live("monitor.ListEvents", { pageSize: 8 });
  const size = live("discovery.ListServices", { pageSize: 1 }, { every: SLOWLY }).data?.size;

  const gateways = nodes.data?.nodes.filter(
    (node) => node.roles.includes("gateway") && node.state !== "NODE_STATE_STOPPED",
  );
  const ready = gateways?.filter(({ state }) => state === "NODE_STATE_READY");
  const unused = size?.serviceCount === 0 && !hasFixedAddresses();
  const { now, earlier } = troubles(nodes);

  return [
    heading("Overview"),
    now,
    unused && firstService(),
    tiles([
      ...rateTiles(ratesNow(traffic.data?.traffic)),
      ["Instances serving", size ? whole(size.servingCount) : NOTHING, size && `of ${whole(size.instanceCount)}`],
      ["Gateways ready", ready ? whole(ready.length) : NOTHING, gateways && `of ${whole(gateways.length)}`],
    ]),
    trafficPanel(traffic),
    earlier,
    panel(
      "Recent events",
      loaded(events, ({ events }) => eventTable(events, "Nothing has happened yet.")),
      h("a", { href: href("events") }, "All events"),
    ),
  ];
}

/** A mesh whose routes lead to fixed addresses is in use, though nothing is registered. */
function hasFixedAddresses() {
  const routes = live("monitor.ListMeshRoutes", {}, { every: SLOWLY }).data?.routes ?? [];
  return routes.some(({ route }) => route?.services.some((service) => isFixed(route, service)));
}

/** @param {Live<Reply<"monitor.ListNodes">>} nodes */
function troubles(nodes) {
  const answer = live("monitor.ListFailures", { pageSize: FAILURES });
  const { problems, sources, gaps } = findProblems(nodes);
  sources.push(["failed calls", answer]);

  const all = answer.data?.failures ?? [];
  const failures = all.filter((failure) => !isCallersFault(failure));
  const [current, past] = [failures.filter(isCurrent), failures.filter((failure) => !isCurrent(failure))];
  const unchecked = [...sources.filter(([, { error }]) => error).map(([name]) => name), ...gaps];
  if (answer.data?.nextPageToken && all.every(isCurrent)) unchecked.push(`failures after the latest ${FAILURES}`);
  const waiting = sources.some(([, { data, error }]) => !data && !error);
  const calm = !current.length && !problems.length && !unchecked.length;

  return {
    now: [
      failureGroup("Calls failing now", "now", current),
      problems.length > 0 && panel("Needs attention", problemTable(problems)),
      unchecked.length > 0 && notice("warn", "Not checked:", `${unchecked.join(", ")}.`),
      calm && (waiting ? h("div", { "aria-busy": "true" }, notice("idle", "Checking…")) : allIsWell()),
    ],
    earlier: [
      failureGroup("Earlier failures", "earlier", past),
      failureGroup("Callers' mistakes", "callers", all.filter(isCallersFault)),
    ],
  };
}

/**
 * @param {string} title
 * @param {string} name Of the group, in the address, while all of it is shown.
 * @param {Failure[]} failures
 */
function failureGroup(title, name, failures) {
  if (!failures.length) return undefined;
  const open = param("all") === name;
  const shown = open ? failures : failures.toSorted((a, b) => b.count - a.count).slice(0, FAILURES_SHOWN);
  const toggle = h("a", { href: here({ all: open ? "" : name }) }, open ? "Show fewer" : `Show all ${failures.length}`);
  return panel(title, failureTable(shown), failures.length > FAILURES_SHOWN && toggle);
}

function allIsWell() {
  return notice("good", "All is well.", "The mesh has failed no call in the last minute, and nothing needs attention.");
}
