// What changed between two states of config.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { empty, footnote } from "./layout.js";

const MOST_LINES = 2000;

/** @param {string} diff A unified diff. */
export function unifiedDiff(diff) {
  const lines = diff.split("\n").filter(Boolean);
  // What comes before the first hunk only names the versions.
  const start = lines.findIndex((line) => line.startsWith("@@")) + 1;
  return diffLines(lines.slice(start).map((line) => (line.startsWith("@@") ? " …" : line)));
}

/**
 * @param {Record<string, string>} before
 * @param {Record<string, string>} after
 */
export function settingsDiff(before, after) {
  const [old, fresh] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const changed = [...new Set([...old.keys(), ...fresh.keys()])].filter((key) => old.get(key) !== fresh.get(key));
  const lines = changed
    .sort()
    .flatMap((key) => [
      ...(old.has(key) ? [`-${key}: ${old.get(key)}`] : []),
      ...(fresh.has(key) ? [`+${key}: ${fresh.get(key)}`] : []),
    ]);
  return [diffLines(lines), footnote("Secrets are hidden, so a change to one does not show here.")];
}

/** @param {string[]} lines Each starts with `+`, `-` or a space. */
function diffLines(lines) {
  if (!lines.length) return empty("No value differs.");
  const shown = lines
    .slice(0, MOST_LINES)
    .map((line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "span", {}, `${line[0]} ${line.slice(1)}`));
  const rest = lines.length - shown.length;
  return [h("div.diff", {}, shown), rest > 0 && footnote(`And ${counted(rest, "more line")}.`)];
}
