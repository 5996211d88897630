/** @import {View} from "../lib/dom.js" */

import { h } from "../lib/dom.js";
import { NOTHING } from "../lib/format.js";
import { empty } from "./layout.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => View} cell
 * @property {"main" | "wide" | "number" | "tight" | "actions"} [kind] How it is sized and aligned.
 */

/**
 * On a narrow screen, each row becomes a card whose cells carry their titles.
 * @template T
 * @param {T[]} rows
 * @param {{key: (row: T) => string, columns: Column<T>[], none: View}} layout
 */
export function table(rows, { key, columns, none }) {
  if (!rows.length) return empty(none);
  const head = columns.map(({ title, kind }) =>
    h("th", { scope: "col", class: kind }, kind === "actions" ? h("span.unseen", {}, title) : title),
  );
  const cells = (/** @type {T} */ row) =>
    columns.map(({ title, cell, kind }) => {
      const content = cell(row);
      return h("td", { class: kind, "data-title": title, "data-blank": content === NOTHING }, content);
    });
  const body = rows.map((row) => h("tr", { key: key(row) }, cells(row)));
  return h("div.table", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}
