// Traffic as charts, tiles and columns.

/** @import {Rates, Reply, Request, Traffic} from "weft-api" */
/** @import {Live} from "../lib/live.js" */
/** @import {Series} from "./chart.js" */
/** @import {Column} from "./table.js" */

import { h } from "../lib/dom.js";
import { millis, percent, rough } from "../lib/format.js";
import { live } from "../lib/live.js";
import { combinedPoints, errorPercent } from "../lib/rates.js";
import { chart } from "./chart.js";
import { empty, loaded, panel } from "./layout.js";
import { status } from "./status.js";

const MINUTE = 60_000;
const RED = 5;

/**
 * Refusals are counted by route, and bulkheads by service, so the page of one borrows from the other.
 * @typedef {{traffic: Traffic[], unit: string}} Borrowed
 */

/**
 * @param {Live<Reply<"monitor.GetTraffic">>} answer
 * @param {{refusals?: Borrowed, bulkheads?: Borrowed}} borrowed
 */
export function trafficPanel(answer, borrowed = {}) {
  return panel(
    "Traffic",
    loaded(answer, ({ traffic }) => charts(traffic, borrowed)),
  );
}

/**
 * The traffic of several routes or services, as far as it has come.
 * @param {Request<"monitor.GetTraffic">["kind"]} kind
 * @param {string[]} names
 */
export function trafficOf(kind, names) {
  return names.flatMap((name) => live("monitor.GetTraffic", { kind, name }, { name }).data?.traffic ?? []);
}

/**
 * @param {Traffic[]} traffic
 * @param {{refusals?: Borrowed, bulkheads?: Borrowed}} borrowed
 */
function charts(traffic, { refusals = { traffic, unit: "per second" }, bulkheads = { traffic, unit: "the fullest" } }) {
  const [all, refused, held] = [traffic, refusals.traffic, bulkheads.traffic].map(combinedPoints);
  const known = all.length ? all : refused;
  if (![...all, ...refused].some(({ calls }) => calls > 0)) {
    return empty("No calls through a gateway in the last ten minutes.");
  }

  // A young mesh has less than ten minutes to show.
  const [first, end] = [known[0], known[known.length - 1]].map(({ time }) => Date.parse(time ?? ""));
  const length = [1, 2, 4, 6, 8].map((minutes) => minutes * MINUTE).find((length) => length >= end - first);
  const period = { start: end - (length ?? 10 * MINUTE), end };

  // By name, so that a version keeps its colour when another gets busier.
  const versions = traffic.toSorted((a, b) => a.version.localeCompare(b.version));
  /** @param {Exclude<keyof Rates, "time">} field */
  const each = (field) =>
    versions.map(({ points, version }, look) => series(points, field, version || "no version", look));

  const rate = { unit: "per second", format: rough, period };
  const time = { unit: "per call", format: millis, period };
  const figures =
    versions.length > 1
      ? [
          chart({ ...rate, title: "Calls", series: each("calls") }),
          chart({ ...rate, title: "Errors", series: each("errors") }),
          chart({ ...time, title: "Latency, p50", series: each("p50Millis") }),
          chart({ ...time, title: "Latency, p99", series: each("p99Millis") }),
        ]
      : [
          chart({ ...rate, title: "Calls", series: [series(all, "calls", "calls", 0)] }),
          chart({ ...rate, title: "Errors", series: [series(all, "errors", "errors", RED)] }),
          chart({
            ...time,
            title: "Latency",
            series: [series(all, "p50Millis", "p50", 0), series(all, "p99Millis", "p99", 1)],
          }),
        ];

  const kinds = [
    series(refused, "overQuota", "quota", 1),
    series(refused, "breakerOpen", "breaker", RED),
    series(refused, "outOfCapacity", "bulkhead", 3),
  ];
  if (refused.some(({ fallbacks }) => fallbacks > 0)) kinds.push(series(refused, "fallbacks", "fallback", 2));
  figures.push(chart({ ...rate, title: "Refusals", unit: refusals.unit, series: kinds }));
  if (held.some(({ bulkheadPercent }) => bulkheadPercent !== undefined)) {
    const use = [series(held, "bulkheadPercent", "in use", 0)];
    figures.push(chart({ title: "Bulkhead", unit: bulkheads.unit, format: percent, period, top: 100, series: use }));
  }
  return h(figures.length > 4 ? "div.charts.many" : "div.charts", {}, figures);
}

/**
 * @param {Rates[]} points
 * @param {Exclude<keyof Rates, "time">} field
 * @param {string} name
 * @param {number} look
 * @returns {Series}
 */
function series(points, field, name, look) {
  return { name, look, points: points.map((point) => ({ time: Date.parse(point.time ?? ""), value: point[field] })) };
}

/** @param {Rates | undefined} rates */
export function errorShare(rates) {
  const share = errorPercent(rates);
  return share ? status(share >= 5 ? "bad" : "warn", percent(share)) : percent(share);
}

/**
 * @param {Rates | undefined} rates
 * @param {string} [latencyNote]
 * @returns {Parameters<typeof import("./layout.js").tiles>[0]}
 */
export function rateTiles(rates, latencyNote) {
  return [
    ["Calls", rough(rates?.calls), rates && "per second"],
    ["Errors", errorShare(rates)],
    ["Latency, p50", millis(rates?.p50Millis), latencyNote],
    ["Latency, p99", millis(rates?.p99Millis), latencyNote],
  ];
}

/**
 * @template T
 * @param {(row: T) => Rates | undefined} ratesOf
 * @returns {Column<T>[]}
 */
export function rateColumns(ratesOf) {
  return [
    { title: "Calls/s", kind: "number", cell: (row) => rough(ratesOf(row)?.calls) },
    { title: "Errors", kind: "number", cell: (row) => errorShare(ratesOf(row)) },
    { title: "p50", kind: "number", cell: (row) => millis(ratesOf(row)?.p50Millis) },
    { title: "p99", kind: "number", cell: (row) => millis(ratesOf(row)?.p99Millis) },
  ];
}
