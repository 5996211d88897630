import { live } from "../lib/live.js";
import { param } from "../lib/place.js";
import { choice, pager, searchBox, searching } from "../parts/controls.js";
import { eventTable } from "../parts/events.js";
import { card, heading, loaded } from "../parts/layout.js";

/** @type {Map<string, import("weft-api").Event["level"]>} */
const LEVELS = new Map([
  ["warning", "EVENT_LEVEL_WARNING"],
  ["error", "EVENT_LEVEL_ERROR"],
]);

export function eventsPage() {
  const answer = live("monitor.ListEvents", { ...searching(), level: LEVELS.get(param("level")) });
  const level = choice("Level", "level", [
    ["", "All"],
    ["warning", "Warnings and errors"],
    ["error", "Errors"],
  ]);
  const none = param("search") || param("level") ? "No event matches." : "Nothing has happened yet.";
  return [
    heading("Events", { tools: [level, searchBox("Search events")] }),
    card(loaded(answer, ({ events, nextPageToken }) => [eventTable(events, none), pager(nextPageToken)])),
  ];
}
