// Draws the page that the address names.

/** @import {View} from "./lib/dom.js" */

import { h, patch } from "./lib/dom.js";
import { drawWith, redraw } from "./lib/frame.js";
import { collect, forget } from "./lib/live.js";
import { href, place } from "./lib/place.js";
import { session } from "./lib/session.js";
import { applicationPage } from "./pages/application.js";
import { configPage } from "./pages/config.js";
import { eventsPage } from "./pages/events.js";
import { instancesPage } from "./pages/instances.js";
import { mapPage } from "./pages/map.js";
import { overviewPage } from "./pages/overview.js";
import { processesPage, processPage } from "./pages/processes.js";
import { queuePage, topicPage } from "./pages/queue.js";
import { routePage, routesPage } from "./pages/routes.js";
import { servicePage, servicesPage } from "./pages/services.js";
import { signInPage } from "./pages/sign-in.js";
import { heading } from "./parts/layout.js";
import { shell } from "./parts/shell.js";

/** @type {{path: string, title: string, list: () => View, item?: (name: string) => View}[]} */
const SECTIONS = [
  { path: "", title: "Overview", list: overviewPage },
  { path: "map", title: "Map", list: mapPage },
  { path: "routes", title: "Routes", list: routesPage, item: routePage },
  { path: "services", title: "Services", list: servicesPage, item: servicePage },
  { path: "instances", title: "Instances", list: instancesPage },
  { path: "config", title: "Config", list: configPage, item: applicationPage },
  { path: "queue", title: "Queue", list: queuePage, item: topicPage },
  { path: "events", title: "Events", list: eventsPage },
  { path: "processes", title: "Processes", list: processesPage, item: processPage },
];

const app = document.getElementById("app") ?? document.body;
let shown = { page: "", token: session.token };

function draw() {
  const { section: path, name } = place();
  const section = SECTIONS.find((section) => section.path === path);
  const locked = session.signingIn || session.refusal !== "";
  const page = locked ? "sign-in" : href(path, name);

  if (session.token !== shown.token) forget();
  else if (page !== shown.page) forget("admin.GetOwnToken");

  collect(() => {
    if (locked) return patch(app, signInPage());
    const content = name && section?.item ? section.item(name) : (section?.list() ?? notFound());
    patch(app, shell(SECTIONS, page, content));
  });
  document.title = (locked ? ["Sign in", "Weft"] : [name, section?.title, "Weft"]).filter(Boolean).join(" · ");

  if (page !== shown.page && (shown.page || locked)) {
    scrollTo(0, 0);
    app.querySelector(locked ? "input" : "main")?.focus({ preventScroll: true });
  }
  shown = { page, token: session.token };
}

function notFound() {
  return [heading("No such page"), h("p", {}, h("a", { href: href("") }, "Go to the overview"))];
}

addEventListener("hashchange", redraw);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const typing = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || typing || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
drawWith(draw);
