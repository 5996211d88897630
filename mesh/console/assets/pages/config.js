// The applications that have config, and the sources that it comes from.

/** @import {BrokenFile, SourceStatus} from "weft-api" */

import { whole } from "../lib/format.js";
import { live } from "../lib/live.js";
import { param } from "../lib/place.js";
import { pager, searchBox, searching } from "../parts/controls.js";
import { card, heading, loaded, panel } from "../parts/layout.js";
import { pinNotice } from "../parts/history.js";
import { status } from "../parts/status.js";
import { table } from "../parts/table.js";
import { ago, code, link, muted, second, tags } from "../parts/text.js";

export function configPage() {
  const answer = live("config.ListApplications", searching());
  const state = live("config.GetStatus", {});
  const { brokenFiles = [], pins = [] } = state.data ?? {};
  const none = param("search")
    ? "No application matches."
    : ["No config yet. Publish some: ", code("weft config publish orders.yml")];
  const list = loaded(answer, ({ applications, nextPageToken }) => [
    table(applications, {
      key: ({ name }) => name,
      none,
      columns: [
        {
          title: "Application",
          kind: "main",
          cell: ({ name }) => [link("config", name), name === "application" && muted(" shared by all")],
        },
        { title: "Profiles", cell: ({ profiles }) => tags(profiles) },
        { title: "Sources", cell: ({ sources }) => sources.join(", ") },
        { title: "Published documents", kind: "wide", cell: ({ documents }) => documents.join(", ") },
      ],
    }),
    pager(nextPageToken),
  ]);
  return [
    heading("Config", { tools: searchBox("Search applications") }),
    brokenFiles.length > 0 && panel("Broken files", brokenTable(brokenFiles)),
    card(list),
    panel(
      "Sources",
      loaded(state, ({ sources }) => sourceTable(sources)),
    ),
    pins.slice(0, 100).map(pinNotice),
  ];
}

/** @param {SourceStatus[]} sources */
function sourceTable(sources) {
  return table(sources, {
    key: ({ name }) => name,
    none: "There is no source.",
    columns: [
      { title: "Source, strongest first", kind: "main", cell: ({ name }) => name },
      {
        title: "State",
        cell: ({ problem }) => (problem ? [status("bad", "Fails"), second(problem)] : status("good", "Readable")),
      },
      { title: "Location", kind: "wide", cell: ({ location, revision }) => [code(location), second(code(revision))] },
      { title: "Files", kind: "number", cell: ({ fileCount }) => whole(fileCount) },
      { title: "Last read", kind: "number", cell: ({ checkTime }) => ago(checkTime) },
    ],
  });
}

/** @param {BrokenFile[]} files */
function brokenTable(files) {
  return table(files, {
    key: ({ source, file }) => `${source} ${file}`,
    none: "",
    columns: [
      {
        title: "File",
        kind: "main",
        cell: ({ source, file, line }) => [line ? `${file}:${line}` : file, second(source)],
      },
      { title: "Cause", kind: "wide", cell: ({ cause }) => cause },
      {
        title: "Effect",
        cell: ({ servesLastGood }) =>
          servesLastGood ? status("warn", "Last good version served") : status("bad", "Reads that need it fail"),
      },
    ],
  });
}
