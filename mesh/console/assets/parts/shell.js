// What stands around every page: the navigation, who is signed in, and whether the data is live.

/** @import {View} from "../lib/dom.js" */

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { isCutOff, isPaused, live, outage, togglePause } from "../lib/live.js";
import { href, place } from "../lib/place.js";
import { session, setSigningIn, setToken } from "../lib/session.js";
import { button } from "./controls.js";
import { notice } from "./layout.js";
import { status } from "./status.js";

export const brand = () => [h("img", { src: "assets/icon.svg", alt: "", width: 24, height: 24 }), "Weft"];

/**
 * @param {{path: string, title: string}[]} sections
 * @param {string} page Tells pages apart, so that they share no element.
 * @param {View} content
 */
export function shell(sections, page, content) {
  const own = live("admin.GetOwnToken", {}, { every: 60_000 });
  const current = place().section;
  const down = outage({ besides: "admin.GetOwnToken" });
  const links = sections.map(({ path, title }) =>
    h("a", { href: href(path), "aria-current": path === current && "page" }, title),
  );
  const account = session.token
    ? [h("span.who", {}, own.data?.token?.name ?? "Signed in"), button("Sign out", () => setToken(""))]
    : button("Sign in", () => setSigningIn(true));
  const liveness = down ? status("bad", "Stale") : isPaused() ? status("idle", "Paused") : status("good", "Live");

  return [
    h(
      "button.skip",
      { type: "button", on: { click: () => document.querySelector("main")?.focus() } },
      "Skip to content",
    ),
    h(
      "header.top",
      {},
      h("a.brand", { href: href("") }, brand()),
      h("nav", { "aria-label": "Sections" }, links),
      h("div.session", {}, liveness, button(isPaused() ? "Resume" : "Pause", togglePause), account),
    ),
    h("div.alerts", { role: "alert" }, down && outageNotice(down.since), isCutOff() && cutOffNotice()),
    h(down ? "main.stale" : "main", { key: page, tabindex: -1 }, content),
  ];
}

/** @param {number | undefined} since */
function outageNotice(since) {
  const data = since === undefined ? "" : `What you see is from ${clock(since)}. `;
  return notice("bad", "The mesh does not answer.", `${data}The console keeps trying.`);
}

function cutOffNotice() {
  return notice("warn", "This replica has lost touch with its database.", "What you see is the last that it knew.");
}
