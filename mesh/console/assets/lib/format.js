// Numbers and times as people read them.

import { now } from "./api.js";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric" });

export const NOTHING = "–";

/** @param {number} value */
export const whole = (value) => WHOLE.format(value);

/** @param {number | undefined} value */
export const rough = (value) => (value === undefined ? NOTHING : ROUGH.format(value));

/** @param {number | undefined} value From 0 to 100. */
export function percent(value) {
  if (value === undefined) return NOTHING;
  return value > 0 && value < 0.1 ? "<0.1%" : `${Number(value.toFixed(1))}%`;
}

/** @param {number | undefined} value */
export function millis(value) {
  if (value === undefined) return NOTHING;
  return value < 999.5 ? `${rough(Number(value.toFixed(2)))} ms` : `${rough(value / 1000)} s`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;

/** @param {number} time In milliseconds. */
export function span(time) {
  const seconds = Math.max(0, Math.floor(time / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86_400)} days`;
}

/**
 * In milliseconds.
 * @param {string | undefined} timestamp
 */
export const age = (timestamp) => (timestamp ? now() - Date.parse(timestamp) : Infinity);

/** @param {number} time */
export const clock = (time) => CLOCK.format(time);

/** @param {number} time */
export const day = (time) => DAY.format(time);

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} hash */
export const short = (hash) => hash.slice(0, 12);

/**
 * A map's entries, which JSON gives in no fixed order.
 * @template T
 * @param {Record<string, T>} map
 */
export const sorted = (map) => Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));
