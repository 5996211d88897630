/** @import {Event} from "weft-api" */
/** @import {Tone} from "./status.js" */

import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalised, clock, counted, day } from "../lib/format.js";
import { status } from "./status.js";
import { table } from "./table.js";
import { code, link, muted, pairs, second } from "./text.js";

/** @type {Record<Event["level"], [Tone, string]>} */
const LEVELS = {
  EVENT_LEVEL_UNSPECIFIED: ["info", "Info"],
  EVENT_LEVEL_INFO: ["info", "Info"],
  EVENT_LEVEL_WARNING: ["warn", "Warning"],
  EVENT_LEVEL_ERROR: ["bad", "Error"],
};

/** @param {Event} event */
function when({ time }) {
  if (!time) return undefined;
  const moment = Date.parse(time);
  return h("time", { datetime: time }, clock(moment), day(moment) !== day(now()) && second(day(moment)));
}

/** @param {Event} event */
function what({ message, cause, repeats }) {
  return [capitalised(message), repeats > 0 && muted(` and ${counted(repeats, "time")} more`), second(cause)];
}

/** @param {Event} event */
function details({ fields }) {
  const rest = Object.entries(fields).filter(
    ([key, value]) => value && !["by", "request_id", "trace_id"].includes(key),
  );
  const { request_id: request, trace_id: trace } = fields;
  return [
    pairs(Object.fromEntries(rest)),
    second(
      request && h("span.together", {}, "request ", code(request)),
      trace && [" ", h("span.together", {}, "trace ", code(trace))],
    ),
  ];
}

/**
 * @param {Event[]} events
 * @param {string} none
 */
export function eventTable(events, none) {
  return table(events, {
    key: ({ time, node, message }) => `${time} ${node} ${message}`,
    none,
    columns: [
      { title: "Time", kind: "tight", cell: when },
      { title: "Level", kind: "tight", cell: ({ level }) => status(...LEVELS[level]) },
      { title: "Event and cause", kind: "wide", cell: what },
      { title: "Details", kind: "wide", cell: details },
      { title: "By", cell: ({ fields }) => fields.by },
      { title: "Process", cell: ({ node }) => link("processes", node) },
    ],
  });
}
