// Sums over rates.

/** @import {Rates, Traffic} from "weft-api" */

/** @param {Pick<Rates, "calls" | "errors"> | undefined} rates */
export const errorPercent = (rates) => (rates?.calls ? Math.min(100, (100 * rates.errors) / rates.calls) : undefined);

/**
 * A service's versions as one. Percentiles cannot be added, so each is that of the slowest version.
 * @param {Rates[]} all
 * @returns {Rates | undefined}
 */
export function combine(all) {
  if (all.length < 2) return all[0];
  /** @param {"calls" | "errors" | "overQuota" | "breakerOpen" | "outOfCapacity" | "fallbacks"} field */
  const sum = (field) => all.reduce((total, rates) => total + rates[field], 0);
  /** @param {"p50Millis" | "p99Millis" | "bulkheadPercent"} field */
  const most = (field) => {
    const values = all.flatMap((rates) => rates[field] ?? []);
    return values.length ? Math.max(...values) : undefined;
  };
  return {
    time: all[0].time,
    calls: sum("calls"),
    errors: sum("errors"),
    overQuota: sum("overQuota"),
    breakerOpen: sum("breakerOpen"),
    outOfCapacity: sum("outOfCapacity"),
    fallbacks: sum("fallbacks"),
    p50Millis: most("p50Millis"),
    p99Millis: most("p99Millis"),
    bulkheadPercent: most("bulkheadPercent"),
  };
}

/**
 * @param {Traffic[] | undefined} traffic
 * @param {string} [name] Only the entries of this name.
 */
export function ratesNow(traffic = [], name) {
  return combine(traffic.flatMap((entry) => (name === undefined || entry.name === name ? (entry.now ?? []) : [])));
}

/**
 * The points of all versions as one series.
 * @param {Traffic[]} traffic
 */
export function combinedPoints(traffic) {
  /** @type {Map<number, Rates[]>} */
  const moments = new Map();
  for (const point of traffic.flatMap(({ points }) => points)) {
    const time = Date.parse(point.time ?? "");
    moments.set(time, [...(moments.get(time) ?? []), point]);
  }
  return [...moments].sort(([a], [b]) => a - b).flatMap(([, points]) => combine(points) ?? []);
}
