// A state is always a shape and a word as well as a colour.

/** @import {View} from "../lib/dom.js" */

import { h } from "../lib/dom.js";

/** @typedef {"good" | "warn" | "bad" | "idle" | "info"} Tone */

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5Z";
const SHAPES = {
  good: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  warn: "M8 2l6.5 11.5h-13ZM8 6.5v3M8 11.5v.01",
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65h-5.2l-3.65-3.65v-5.2ZM6 6l4 4M10 6l-4 4",
  idle: `${RING}M5.5 8h5`,
  info: `${RING}M8 7.5v3.5M8 5.2v.01`,
};

/** @param {Tone} tone */
export function icon(tone) {
  return h(`svg.icon.${tone}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: SHAPES[tone] }));
}

/**
 * @param {Tone} tone
 * @param {View} text
 */
export const status = (tone, text) => h(`span.status.${tone}`, {}, icon(tone), h("span", {}, text));
