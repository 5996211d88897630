/** @import {MeshRoute, Route} from "weft-api" */

import { counted } from "../lib/format.js";
import { status } from "./status.js";
import { table } from "./table.js";
import { code, link, second } from "./text.js";
import { rateColumns } from "./traffic.js";

/**
 * Fixed addresses go by their route's name, as if they were a service. No service's name has a colon.
 * @param {Route} route
 * @param {string} service
 */
export const isFixed = (route, service) => route.name === service && route.destination.includes(":");

/** @param {Pick<Route, "name" | "learned">} route */
export function origin({ name, learned }) {
  if (learned) return "Learned";
  return name === "weft.user.v1.UserService" ? "Built in" : "Written";
}

/**
 * @param {MeshRoute[]} routes
 * @param {string} none
 */
export function routeTable(routes, none) {
  const rows = routes.flatMap(({ route, now, differingGateways }) =>
    route ? { ...route, now, differingGateways } : [],
  );
  return table(rows, {
    key: ({ name }) => name,
    none,
    columns: [
      {
        title: "Route",
        kind: "main",
        cell: ({ name, differingGateways: { length } }) => [
          link("routes", name),
          length > 0 && second(status("warn", `Differs on ${counted(length, "gateway")}`)),
        ],
      },
      { title: "Matches", kind: "wide", cell: ({ matches }) => code(matches) },
      {
        title: "Goes to",
        cell: ({ destination: to, services }) => (services.includes(to) ? link("services", to) : to),
      },
      { title: "Origin", kind: "tight", cell: origin },
      ...rateColumns((/** @type {typeof rows[0]} */ { now }) => now),
    ],
  });
}
