// The boxes that pages are made of.

/** @import {ApiError} from "../lib/api.js" */
/** @import {View} from "../lib/dom.js" */
/** @import {Live} from "../lib/live.js" */
/** @import {Tone} from "./status.js" */

import { h } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { icon } from "./status.js";

/**
 * @param {string} title
 * @param {{parent?: {title: string, href: string}, beside?: View, tools?: View}} options
 */
export function heading(title, { parent, beside, tools } = {}) {
  return h(
    "div.heading",
    {},
    parent && h("a.parent", { href: parent.href }, parent.title),
    h("h1", {}, title),
    beside,
    tools && h("div.tools", {}, tools),
  );
}

/**
 * @param {string} title
 * @param {View} content
 * @param {View} [tools]
 */
export function panel(title, content, tools) {
  const head = h("div.panel-head", {}, h("h2", {}, title), tools && h("div.tools", {}, tools));
  return h("section.panel", { "aria-label": title }, head, content);
}

/** @param {View[]} content */
export const card = (...content) => h("div.panel", {}, content);

/** @param {View[]} content */
export const empty = (...content) => h("p.empty", {}, content);

/** @param {View[]} content */
export const footnote = (...content) => h("p.footnote", {}, content);

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {View[]} content
 */
export function notice(tone, title, ...content) {
  return h(`div.notice.${tone}`, {}, icon(tone), h("div", {}, h("strong", {}, title), " ", content));
}

/** @param {ApiError} error */
export function errorNotice({ message, code, requestId }) {
  const details = [code, requestId && `request ${requestId}`].filter(Boolean).join(", ");
  return notice("bad", capitalised(message), details && h("span.muted", {}, `(${details})`));
}

/**
 * Draws an answer once it has come. One that fails spoils only its own part of the page.
 * @template T
 * @param {Live<T>} answer
 * @param {(data: T) => View} draw
 * @returns {View}
 */
export function loaded({ data, error }, draw) {
  if (data) return [error && !error.unanswered && notice("warn", "This is out of date:", error.message), draw(data)];
  if (error?.absent) return empty("The role that serves this does not run, or cannot be reached from this process.");
  return error ? errorNotice(error) : h("p.empty", { "aria-busy": "true" }, "Loading…");
}

/** @param {[label: string, value: View, note?: View][]} figures */
export function tiles(figures) {
  const tile = (/** @type {typeof figures[0]} */ [label, value, note]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, note && h("small", {}, " ", note)));
  return h("dl.tiles", {}, figures.map(tile));
}

/** @param {[label: string, value: View][]} entries Empty ones are left out. */
export function facts(entries) {
  const fact = (/** @type {typeof entries[0]} */ [label, value]) =>
    value && h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl.facts", {}, entries.map(fact));
}
