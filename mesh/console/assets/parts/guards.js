// Breakers, bulkheads and avoided instances, as each gateway has them.

/** @import {ForcedBreaker, Guard} from "weft-api" */

import { forceBreaker, releaseBreaker } from "../actions/breakers.js";
import { h } from "../lib/dom.js";
import { age, span, whole } from "../lib/format.js";
import { live } from "../lib/live.js";
import { param } from "../lib/place.js";
import { button, pager } from "./controls.js";
import { loaded, panel } from "./layout.js";
import { status } from "./status.js";
import { table } from "./table.js";
import { code, instanceLink, link, muted, second } from "./text.js";

export const forcedBreakers = () => live("discovery.ListForcedBreakers", { pageSize: 1000 });

/** @param {ForcedBreaker} breaker */
export function forcedState({ state }) {
  return state === "FORCED_STATE_OPEN" ? status("bad", "Forced open") : status("warn", "Forced closed");
}

/** @param {ForcedBreaker} breaker */
export const forcedTime = ({ expireTime }) => (expireTime ? `for ${span(-age(expireTime))} more` : "until released");

/** @param {ForcedBreaker} breaker */
export function releaseButton(breaker) {
  const label = `Release the breaker of ${breaker.service} for ${breaker.method || "all methods"}`;
  return button("Release", () => releaseBreaker(breaker), { label });
}

/** @param {Guard} guard */
export function guardKey({ service, route, version, breaker, bulkhead, avoidedAddress }) {
  return JSON.stringify([service, route, version, breaker?.method, Boolean(bulkhead), avoidedAddress]);
}

/** @param {Guard} guard */
export const guardScope = ({ version, route }) =>
  [version && `version ${version}`, route && `route ${route}`].filter(Boolean).join(", ");

/** @param {NonNullable<Guard["bulkhead"]>} bulkhead */
export function bulkheadUse({ inUse, capacity, queued }) {
  return `${whole(inUse)} of ${whole(capacity)} in use${queued ? `, ${whole(queued)} waiting` : ""}`;
}

/**
 * @param {Guard} guard
 * @param {ForcedBreaker[]} forced
 */
function guardState({ service, breaker, bulkhead }, forced) {
  if (bulkhead) {
    const full = bulkhead.inUse >= bulkhead.capacity;
    return [status(full ? "bad" : "good", full ? "Full" : "Has room"), second(bulkheadUse(bulkhead))];
  }
  if (!breaker) return status("warn", "Avoided");
  const rulings = forced.filter((one) => one.service === service && ["", breaker.method].includes(one.method));
  const ruling = rulings.find(({ state }) => state === "FORCED_STATE_OPEN") ?? rulings.at(0);
  if (ruling) return forcedState(ruling);
  if (breaker.state === "BREAKER_STATE_OPEN") return status("bad", "Open");
  return breaker.state === "BREAKER_STATE_HALF_OPEN" ? status("warn", "Half open") : status("good", "Closed");
}

/** @param {Guard} guard */
function guardName(guard) {
  const { service, breaker, bulkhead, avoidedAddress = "" } = guard;
  const name = breaker ? ["Breaker ", code(breaker.method)] : bulkhead ? "Bulkhead" : "Instance ";
  return [name, instanceLink(service, avoidedAddress), second(guardScope(guard))];
}

/**
 * @param {string[]} services At least one.
 * @param {string} [route] Leaves out the guards that other routes have for themselves.
 */
export function guardsPanel(services, route) {
  const answer = live("monitor.ListGuards", { services, pageSize: 25, pageToken: param("guards") });
  const forced = forcedBreakers().data?.breakers.filter(({ service }) => services.includes(service)) ?? [];
  const guards = answer.data?.guards.filter((guard) => !route || !guard.route || guard.route === route) ?? [];

  const rulings = forced.map((breaker) =>
    h(
      "li",
      { key: `${breaker.service} ${breaker.method}` },
      forcedState(breaker),
      h("span", {}, breaker.service, ", ", code(breaker.method) || "all methods", " ", muted(forcedTime(breaker))),
      releaseButton(breaker),
    ),
  );
  const list = table(guards, {
    key: (guard) => `${guard.gateway} ${guardKey(guard)}`,
    none: "No gateway has a breaker or a bulkhead in use here. A breaker can be forced all the same.",
    columns: [
      { title: "Guard", kind: "main", cell: guardName },
      { title: "State", kind: "tight", cell: (guard) => guardState(guard, forced) },
      { title: "Service", cell: ({ service }) => link("services", service) },
      { title: "Gateway", cell: ({ gateway }) => link("processes", gateway) },
    ],
  });
  const methods = [...new Set(guards.flatMap(({ breaker }) => breaker?.method ?? []))];
  return panel(
    "Breakers and bulkheads",
    [
      rulings.length > 0 && h("ul.rulings", {}, rulings),
      loaded(answer, ({ nextPageToken }) => [list, pager(nextPageToken, "guards")]),
    ],
    button("Force a breaker", () => forceBreaker(services, methods)),
  );
}
