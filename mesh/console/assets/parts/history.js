// The history of an application's config: its documents' versions, and its commits in git.

/** @import {Commit, DocumentVersion, Pin, Reply} from "weft-api" */
/** @import {View} from "../lib/dom.js" */

import { pinCommit, rollBack, unpin } from "../actions/config.js";
import { h } from "../lib/dom.js";
import { short } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { here, param } from "../lib/place.js";
import { button, choice, pager, paging } from "./controls.js";
import { settingsDiff, unifiedDiff } from "./diff.js";
import { card, empty, loaded, notice, panel } from "./layout.js";
import { table } from "./table.js";
import { ago, code, link, muted, second, tags } from "./text.js";

const PAGE_SIZE = 10;

/** @param {Pin} pin */
export function pinNotice(pin) {
  const { application, commit, label, author, createTime } = pin;
  const text = [link("config", application), " gets ", code(short(commit)), " in place of ", code(label), ". "];
  const action = button("Unpin", () => unpin(pin), { label: `Unpin ${application}` });
  return notice("warn", "Pinned:", text, muted([`By ${author}, `, ago(createTime), ". "]), action);
}

/**
 * @param {string} application
 * @param {string[]} documents
 * @param {string[]} profiles
 * @param {Reply<"config.GetStatus"> | undefined} state
 */
export function historyPanels(application, documents, profiles, state) {
  const hasGit = state?.sources.some(({ name }) => name === "git");
  const none = "Only published documents and git have a history. The directory has none.";
  return [
    documents.length > 0 && documentHistory(documents),
    hasGit && gitHistory(application, profiles),
    state && !hasGit && !documents.length && card(empty(none)),
  ];
}

/**
 * @param {View} text
 * @param {import("../lib/place.js").Params} params
 * @param {boolean} chosen
 */
const chooser = (text, params, chosen) => h("a", { href: here(params), "aria-current": chosen && "true" }, text);

/** @param {string[]} documents */
function documentHistory(documents) {
  const name = documents.includes(param("document")) ? param("document") : documents[0];
  const answer = live("config.ListVersions", { name, ...paging(PAGE_SIZE) }, { name });
  const newest = param("page")
    ? live("config.ListVersions", { name, pageSize: 1 }, { name: `newest ${name}` })
    : answer;
  const current = newest.data?.versions.at(0)?.version;
  const chosen = Number(param("version")) || current;

  /** @param {DocumentVersion} document */
  const action = ({ version, deleted }) => {
    if (version === current) return tags(["Current"]);
    if (deleted || current === undefined) return undefined;
    return button("Roll back", () => rollBack(name, version, current), { label: `Roll back to version ${version}` });
  };
  const list = loaded(answer, ({ versions, nextPageToken }) => [
    table(versions, {
      key: ({ version }) => String(version),
      none: "It has no versions.",
      columns: [
        {
          title: "Version",
          kind: "tight",
          cell: ({ version }) => chooser(`Version ${version}`, { version: String(version) }, version === chosen),
        },
        { title: "Comment", kind: "wide", cell: ({ comment, deleted }) => [deleted && tags(["Deleted"]), comment] },
        { title: "By", cell: ({ author, createTime }) => [author, second(ago(createTime))] },
        { title: "Actions", kind: "actions", cell: action },
      ],
    }),
    pager(nextPageToken),
  ]);
  const options = documents.map((one) => /** @type {[string, string]} */ ([one, one]));
  const tools = documents.length > 1 && choice("Document", "document", options, { version: "" });
  return h(
    "div.split",
    {},
    panel(`Versions of ${name}`, list, tools),
    chosen !== undefined && versionChanges(name, chosen),
  );
}

/**
 * @param {string} name
 * @param {number} toVersion
 */
function versionChanges(name, toVersion) {
  const options = { name: `${name} ${toVersion}`, every: SLOWLY };
  const answer = live("config.Diff", { name, toVersion, hideSecrets: true }, options);
  return panel(
    `Changes in version ${toVersion}`,
    loaded(answer, ({ diff }) => unifiedDiff(diff)),
  );
}

/**
 * @param {string} application
 * @param {string[]} profiles
 */
function gitHistory(application, profiles) {
  const request = { application, pageSize: PAGE_SIZE, pageToken: param("commits") };
  const answer = live("config.ListCommits", request, { every: SLOWLY });
  const latest = request.pageToken ? undefined : answer.data?.commits.at(0)?.id;
  const chosen = param("commit") || answer.data?.commits.at(0)?.id;

  /** @param {Commit} commit */
  const action = ({ id }) =>
    id === latest
      ? tags(["Latest"])
      : button("Roll back", () => pinCommit(application, id, profiles), { label: `Roll back to commit ${short(id)}` });
  const list = loaded(answer, ({ commits, nextPageToken }) => [
    table(commits, {
      key: ({ id }) => id,
      none: "No commit has config for this application.",
      columns: [
        { title: "Commit", kind: "tight", cell: ({ id }) => chooser(code(short(id)), { commit: id }, id === chosen) },
        { title: "Subject", kind: "wide", cell: ({ subject }) => subject },
        { title: "By", cell: ({ author, createTime }) => [author, second(ago(createTime))] },
        { title: "Actions", kind: "actions", cell: action },
      ],
    }),
    pager(nextPageToken, "commits"),
  ]);
  return h("div.split", {}, panel("Commits", list), chosen && commitChanges(application, profiles, chosen));
}

/**
 * Git has no Diff, so this compares what the application would get before and after.
 * @param {string} application
 * @param {string[]} profiles
 * @param {string} commit
 */
function commitChanges(application, profiles, commit) {
  /** @param {string} label */
  const read = (label) =>
    live("config.GetConfig", { application, profiles, label, hideSecrets: true }, { name: label, every: SLOWLY });
  const pair = live("config.ListCommits", { application, label: commit, pageSize: 2 }, { name: commit, every: SLOWLY });
  const content = loaded(pair, ({ commits }) => {
    const parent = commits.at(1);
    const before = parent ? read(parent.id) : { data: { properties: {} } };
    return loaded(read(commit), (after) =>
      loaded(before, ({ properties }) => settingsDiff(properties, after.properties)),
    );
  });
  return panel(`Changes in ${short(commit)}`, content);
}
