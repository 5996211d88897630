// One application's config: its values, its history and its watchers.

/** @import {Application, Origin, Watcher} from "weft-api" */

import { h } from "../lib/dom.js";
import { counted, short, sorted } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { href, param } from "../lib/place.js";
import { choice, pager, paging, searchBox } from "../parts/controls.js";
import { historyPanels, pinNotice } from "../parts/history.js";
import { card, footnote, heading, loaded, panel } from "../parts/layout.js";
import { status } from "../parts/status.js";
import { table } from "../parts/table.js";
import { ago, code, long, muted, second, tags } from "../parts/text.js";

const VALUES_A_PAGE = 100;
const TABS = [
  ["", "Values"],
  ["history", "History"],
  ["watchers", "Watchers"],
];

/** @type {Partial<Record<Origin["kind"], string>>} */
const EMPTY_VALUES = { VALUE_KIND_NULL: "null", VALUE_KIND_EMPTY_LIST: "[]", VALUE_KIND_EMPTY_MAP: "{}" };

/** @param {string} name */
export function applicationPage(name) {
  const answer = live("config.ListApplications", { search: name, pageSize: 1000 }, { every: SLOWLY });
  const application = answer.data?.applications.find((one) => one.name === name.toLowerCase());
  const state = live("config.GetStatus", {}).data;
  const pins = state?.pins.filter((pin) => [name.toLowerCase(), "application"].includes(pin.application)) ?? [];
  const [tab, profile] = [param("tab"), param("profile")];
  const profiles = profile.split(",").filter(Boolean);

  const tabs = TABS.map(([key, title]) =>
    h("a", { href: href("config", name, { tab: key, profile }), "aria-current": key === tab && "page" }, title),
  );
  const content = () => {
    if (tab === "watchers") return watchers(name);
    if (tab !== "history") return values(name, profiles);
    return loaded(answer, () => historyPanels(name, application?.documents ?? [], profiles, state));
  };
  return [
    heading(name, { parent: { title: "Config", href: href("config") }, tools: profileChoice(application, profile) }),
    pins.map(pinNotice),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    h("div.stack", { key: tab }, content()),
  ];
}

/**
 * @param {Application | undefined} application
 * @param {string} chosen It need have no file of its own.
 */
function profileChoice(application, chosen) {
  const names = new Set(["", chosen, ...(application?.profiles ?? []).filter((name) => name !== "default")]);
  return choice(
    "Profile",
    "profile",
    [...names].sort().map((name) => [name, name || "default"]),
  );
}

/**
 * @param {string} application
 * @param {string[]} profiles
 */
function values(application, profiles) {
  const answer = live("config.GetConfig", { application, profiles, withOrigins: true, hideSecrets: true });
  const content = loaded(answer, ({ properties, origins, commit }) => {
    const search = param("search").trim().toLowerCase();
    const all = sorted(properties).filter((entry) => entry.some((text) => text.toLowerCase().includes(search)));
    const start = Number(param("page")) || 0;
    const end = start + VALUES_A_PAGE;
    const originOf = new Map(Object.entries(origins));
    const rows = all.slice(start, end).map(([key, value]) => ({ key, value, origin: originOf.get(key) }));
    return [
      table(rows, {
        key: ({ key }) => key,
        none: search ? "No value matches." : "It has no values.",
        columns: [
          { title: "Key", kind: "main", cell: ({ key }) => code(key) },
          { title: "Value", kind: "wide", cell: ({ value, origin }) => shownValue(value, origin) },
          { title: "Origin", cell: ({ origin }) => origin && `${origin.file}:${origin.line}` },
          { title: "Source", kind: "tight", cell: ({ origin }) => origin && tags([origin.source]) },
        ],
      }),
      pager(end < all.length ? String(end) : ""),
      footnote(
        `${counted(all.length, "value")}${commit && `, with git at ${short(commit)}`}. `,
        "Secrets are hidden, and placeholders are not filled in.",
      ),
    ];
  });
  return panel("Values", content, searchBox("Search values"));
}

/**
 * @param {string} value
 * @param {Origin | undefined} origin
 */
function shownValue(value, origin) {
  if (value === "(hidden)") return muted(value);
  return value ? long(value) : muted((origin && EMPTY_VALUES[origin.kind]) ?? "Empty");
}

/** @param {Watcher} watcher */
function watcherState({ problem, version, latestVersion }) {
  if (problem) return [status("bad", "Held back"), second(problem)];
  return version === latestVersion ? status("good", "Up to date") : status("warn", "Behind");
}

/** @param {string} application */
function watchers(application) {
  const answer = live("config.ListWatchers", { application, ...paging() });
  const list = loaded(answer, ({ watchers, nextPageToken }) => [
    table(watchers, {
      key: ({ id }) => id,
      none: "Nothing watches this application's config.",
      columns: [
        {
          title: "Watcher",
          kind: "main",
          cell: ({ instance, address }) => [instance || address, second(instance && address)],
        },
        { title: "State", kind: "wide", cell: watcherState },
        { title: "Profiles", cell: ({ profiles }) => tags(profiles) },
        { title: "Label", cell: ({ label }) => label },
        { title: "Version", kind: "tight", cell: ({ version }) => code(short(version)) },
        { title: "Since", kind: "tight", cell: ({ updateTime }) => ago(updateTime) },
      ],
    }),
    pager(nextPageToken),
  ]);
  return card(list);
}
