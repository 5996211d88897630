// Small pieces of text.

/** @import {View} from "../lib/dom.js" */

import { h } from "../lib/dom.js";
import { age, clock, day, NOTHING, sorted, span, whole } from "../lib/format.js";
import { href } from "../lib/place.js";

/** @param {string} text */
export const code = (text) => text && h("code", {}, text);

/** @param {View} text */
export const muted = (text) => text && h("span.muted", {}, text);

/**
 * A lesser line under a cell's first.
 * @param {View[]} text
 */
export const second = (...text) => text.some(Boolean) && h("div.second", {}, text);

/**
 * @param {string} section
 * @param {string} name
 */
export const link = (section, name) => name && h("a", { href: href(section, name) }, name);

/**
 * @param {string} service
 * @param {string} address Or its id.
 */
export function instanceLink(service, address) {
  return address && h("a", { href: href("services", service, { search: address }) }, address);
}

/** @param {View[]} items */
export const commas = (items) => items.map((item, index) => [index > 0 && ", ", item]);

/** @param {string[]} items */
export function tags(items) {
  const all = items.filter(Boolean).map((item) => h("span.tag", {}, item));
  return all.length > 0 && h("span.tags", {}, all);
}

/** @param {Record<string, string>} map */
export function pairs(map) {
  const all = sorted(map).map(([key, value]) => h("span.tag", { key }, muted(`${key}=`), value));
  return all.length > 0 && h("span.tags", {}, all);
}

/** @param {string | undefined} timestamp */
export function ago(timestamp) {
  if (!timestamp) return NOTHING;
  const time = Date.parse(timestamp);
  const text = age(timestamp) < 5000 ? "just now" : `${span(age(timestamp))} ago`;
  return h("time", { datetime: timestamp, title: `${day(time)}, ${clock(time)}` }, text);
}

/**
 * Text of any length, of which only the start shows until it is opened.
 * @param {string} text
 */
export function long(text) {
  const [start, most] = [240, 20_000];
  if (text.length <= start) return h("code.value", {}, text);
  const size = text.length > most ? `the first ${whole(most)} of ${whole(text.length)}` : `all ${whole(text.length)}`;
  return h(
    "details.long",
    {},
    h("summary", {}, h("code.value", {}, `${text.slice(0, start)}…`), h("span.more", {}, `Show ${size} characters`)),
    h("code.value", {}, text.slice(0, most)),
  );
}
