// Traffic as charts, tiles and columns.

/** @import {Rates, Reply, Traffic} from "weft-api" */
/** @import {Live} from "../lib/live.js" */
/** @import {Series} from "./chart.js" */
/** @import {Column} from "./table.js" */

import { h } from "../lib/dom.js";
import { millis, percent, rough } from "../lib/format.js";
import { combinedPoints, errorPercent } from "../lib/rates.js";
import { chart } from "./chart.js";
import { empty, loaded, panel } from "./layout.js";
import { status } from "./status.js";

const MINUTE = 60_000;
const RED = 5;

/** @param {Live<Reply<"monitor.GetTraffic">>} answer */
export function trafficPanel(answer) {
  return panel(
    "Traffic",
    loaded(answer, ({ traffic }) => charts(traffic)),
  );
}

/** @param {Traffic[]} traffic */
function charts(traffic) {
  const all = combinedPoints(traffic);
  if (!all.some(({ calls }) => calls > 0)) return empty("No calls through a gateway in the last ten minutes.");

  // A young mesh has less than ten minutes to show.
  const [first, end] = [all[0], all[all.length - 1]].map(({ time }) => Date.parse(time ?? ""));
  const length = [1, 2, 4, 6].map((minutes) => minutes * MINUTE).find((length) => length >= end - first);
  const period = { start: end - (length ?? 10 * MINUTE), end };

  // By name, so that a version keeps its colour when another gets busier.
  const versions = traffic.toSorted((a, b) => a.version.localeCompare(b.version));
  const versioned = versions.some(({ version }) => version);
  /**
   * @param {Exclude<keyof Rates, "time">} field
   * @param {string} name
   */
  const total = (field, name, look = 0) => series(all, field, name, look);
  /** @param {Exclude<keyof Rates, "time">} field */
  const each = (field) =>
    versions.map(({ points, version }, look) => series(points, field, version || "no version", look));

  const rate = { unit: "per second", format: rough, period };
  const time = { unit: "time of a call", format: millis, period };
  const refusals = [
    total("overQuota", "quota", 1),
    total("breakerOpen", "breaker", RED),
    total("outOfCapacity", "bulkhead", 3),
    total("fallbacks", "fallback", 2),
  ];
  const figures = [
    chart({ ...rate, title: "Calls", series: versioned ? each("calls") : [total("calls", "calls")] }),
    chart({ ...rate, title: "Errors", series: versioned ? each("errors") : [total("errors", "errors", RED)] }),
    ...(versioned
      ? [
          chart({ ...time, title: "Latency, p50", series: each("p50Millis") }),
          chart({ ...time, title: "Latency, p99", series: each("p99Millis") }),
        ]
      : [chart({ ...time, title: "Latency", series: [total("p50Millis", "p50"), total("p99Millis", "p99", 1)] })]),
    chart({ ...rate, title: "Refusals and fallbacks", series: refusals }),
  ];
  if (all.some(({ bulkheadPercent }) => bulkheadPercent !== undefined)) {
    const use = [total("bulkheadPercent", "in use", 3)];
    figures.push(chart({ title: "Bulkhead", unit: "the fullest", format: percent, period, top: 100, series: use }));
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
 * @returns {Parameters<typeof import("./layout.js").tiles>[0]}
 */
export function rateTiles(rates) {
  return [
    ["Calls", rough(rates?.calls), rates && "per second"],
    ["Errors", errorShare(rates)],
    ["Latency, p50", millis(rates?.p50Millis)],
    ["Latency, p99", millis(rates?.p99Millis)],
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
