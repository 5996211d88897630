// How calls have failed.

/** @import {Failure} from "weft-api" */

import { h } from "../lib/dom.js";
import { age, whole } from "../lib/format.js";
import { live } from "../lib/live.js";
import { param } from "../lib/place.js";
import { pager } from "./controls.js";
import { loaded, panel } from "./layout.js";
import { status } from "./status.js";
import { table } from "./table.js";
import { ago, code, instanceLink, link, muted, second } from "./text.js";

/** The codes that a gateway gives calls most often. Others show as they are. */
const MEANINGS = new Map([
  ["A0001", "Bad request"],
  ["A0004", "Malformed call"],
  ["A0008", "Too large"],
  ["A0200", "Login failed"],
  ["A0300", "Unauthenticated"],
  ["A0301", "Forbidden"],
  ["B0001", "Internal error"],
  ["B0100", "Timed out"],
  ["B0210", "Over quota"],
  ["B0220", "Breaker open"],
  ["B0310", "Out of capacity"],
  ["B0320", "Not ready"],
  ["C0100", "Store failed"],
  ["C0110", "Backend failed"],
  ["C0111", "No route"],
  ["C0112", "No instance"],
]);

/** @param {Failure} failure */
export const isCurrent = ({ time }) => age(time) < 60_000;

/**
 * Such as a wrong password or a path that has no route. They say nothing against the mesh.
 * @param {Failure} failure
 */
export const isCallersFault = ({ code, route }) => /^A\d{4}$/.test(code) || (code === "C0111" && route === "(none)");

/** @param {Failure} failure */
function kind(failure) {
  const own = /^[ABC]\d{4}$/.test(failure.code);
  const tone = isCallersFault(failure) ? "info" : isCurrent(failure) ? "bad" : "idle";
  return [
    status(tone, MEANINGS.get(failure.code) ?? (own ? "Refused" : "Backend's error")),
    second(code(failure.code)),
  ];
}

/** @param {Failure} failure */
function ids({ requestId, traceId }) {
  return [
    requestId && h("div.id", {}, muted("request "), code(requestId)),
    traceId && h("div.id", {}, muted("trace "), code(traceId)),
  ];
}

/** @param {Failure[]} failures */
export function failureTable(failures) {
  // The server's order, the latest first, would shuffle the rows at each refresh while several go on failing.
  const key = (/** @type {Failure} */ { route, code }) => `${route} ${code}`;
  const rank = (/** @type {Failure} */ failure) => (isCallersFault(failure) ? 2 : isCurrent(failure) ? 0 : 1);
  const rows = failures.toSorted((a, b) => rank(a) - rank(b) || key(a).localeCompare(key(b)));
  return table(rows, {
    key,
    none: "No call has failed in the last ten minutes.",
    columns: [
      { title: "Failure", kind: "tight", cell: kind },
      { title: "Latest cause", kind: "wide", cell: ({ cause, path }) => [cause, second(code(path))] },
      { title: "Route", cell: ({ route, gateway }) => [link("routes", route), second(gateway && `at ${gateway}`)] },
      {
        title: "Service and instance",
        cell: ({ service, address }) => [link("services", service), second(instanceLink(service, address))],
      },
      { title: "Latest call", kind: "tight", cell: ids },
      { title: "Calls", kind: "number", cell: ({ count, time }) => [whole(count), second(ago(time))] },
    ],
  });
}

/** @param {{route?: string, service?: string}} filter */
export function failuresPanel(filter) {
  const answer = live("monitor.ListFailures", { ...filter, pageSize: 20, pageToken: param("failures") });
  return panel(
    "Failed calls",
    loaded(answer, ({ failures, nextPageToken }) => [failureTable(failures), pager(nextPageToken, "failures")]),
  );
}
