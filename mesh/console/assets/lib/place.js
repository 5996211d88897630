// Where the operator is: `#/SECTION/NAME?PARAMETERS`. All that a view shows follows from it.

import { redraw } from "./frame.js";

/** @typedef {Record<string, string | undefined>} Params */

export function place() {
  const [, section = "", name = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, name: decode(name), params: new URLSearchParams(query) };
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} name */
export const param = (name) => place().params.get(name) ?? "";

/**
 * @param {string} section
 * @param {string} name
 * @param {Params} params Empty ones are left out.
 */
export function href(section, name = "", params = {}) {
  const query = new URLSearchParams(Object.entries(params).flatMap(([key, value]) => (value ? [[key, value]] : [])));
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${query.size ? `?${query}` : ""}`;
}

/**
 * This place, with some parameters changed.
 * @param {Params} changes
 */
export function here(changes) {
  const { section, name, params } = place();
  return href(section, name, { ...Object.fromEntries(params), ...changes });
}

/**
 * @param {Params} changes
 * @param {{replace?: boolean}} options `replace` leaves no step for the back button.
 */
export function change(changes, { replace = false } = {}) {
  if (replace) history.replaceState(null, "", here(changes));
  else history.pushState(null, "", here(changes));
  redraw();
}
