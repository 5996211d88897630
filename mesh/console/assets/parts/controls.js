// Buttons, filters and paging. What they choose is kept in the address.

import { h, valueOf } from "../lib/dom.js";
import { change, param } from "../lib/place.js";

export const PAGE_SIZE = 50;

/**
 * @param {string} text
 * @param {() => void} click
 * @param {{label?: string, disabled?: boolean}} options `label` tells one row's button from the next's.
 */
export function button(text, click, { label, disabled = false } = {}) {
  // A button that is really disabled would drop the focus.
  const on = { click: () => disabled || click() };
  return h("button", { type: "button", "aria-label": label, "aria-disabled": disabled && "true", on }, text);
}

/** @type {{text: string, hash: string, timer: number} | undefined} What is typed, and not yet in the address. */
let draft;

/** @param {string} label */
export function searchBox(label) {
  const input = (/** @type {Event} */ event) => {
    clearTimeout(draft?.timer);
    draft = { text: valueOf(event), hash: location.hash, timer: setTimeout(commitDraft, 150) };
  };
  const value = draft?.hash === location.hash ? draft.text : param("search");
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
    value,
    on: { input },
  });
}

function commitDraft() {
  if (draft?.hash === location.hash) change({ search: draft.text, page: "" }, { replace: true });
  draft = undefined;
}

/** @param {import("../lib/place.js").Params} changes */
function filter(changes) {
  commitDraft();
  change({ ...changes, page: "" });
}

export const onlyTroubled = () => param("troubled") !== "";

export function troubledBox() {
  const on = { change: () => filter({ troubled: onlyTroubled() ? "" : "1" }) };
  return h("label.check", {}, h("input", { type: "checkbox", checked: onlyTroubled(), on }), "Only troubled");
}

/**
 * @param {string} label
 * @param {string} name The parameter that it sets.
 * @param {[value: string, text: string][]} options
 * @param {import("../lib/place.js").Params} resets Other parameters that a choice changes.
 */
export function choice(label, name, options, resets = {}) {
  const on = { change: (/** @type {Event} */ event) => filter({ ...resets, [name]: valueOf(event) }) };
  const all = options.map(([value, text]) => h("option", { key: value, value }, text));
  return h("label.choice", {}, label, h("select", { value: param(name) || options[0]?.[0], on }, all));
}

/** The part of a list's request that its pager sets. */
export const paging = (pageSize = PAGE_SIZE) => ({ pageSize, pageToken: param("page") });

/** The same, with its search box. */
export const searching = (pageSize = PAGE_SIZE) => ({ ...paging(pageSize), search: param("search").trim() });

/** @type {Map<string, string>} The server's tokens lead only forwards, so the way back is remembered here. */
const previous = new Map();

/** @param {string} nextToken */
export function pager(nextToken, name = "page") {
  const token = param(name);
  if (!token && !nextToken) return undefined;
  const back = previous.get(token);
  const next = () => {
    // Until the next page has come, this is still the token of the one that was asked for.
    if (nextToken === param(name)) return;
    previous.set(nextToken, token);
    change({ [name]: nextToken });
  };
  return h(
    "div.pager",
    {},
    button("First", () => change({ [name]: "" }), { disabled: !token }),
    button("Previous", () => change({ [name]: back }), { disabled: !token || back === undefined }),
    button("Next", next, { disabled: !nextToken }),
  );
}
