/** @import {Pin} from "weft-api" */

import { call } from "../lib/api.js";
import { short } from "../lib/format.js";
import { settingsDiff, unifiedDiff } from "../parts/diff.js";
import { code } from "../parts/text.js";
import { confirmAction, textField } from "./confirm.js";

/**
 * @param {string} name
 * @param {number} version
 * @param {number} current The version that the operator sees. If another comes first, the rollback is refused.
 */
export function rollBack(name, version, current) {
  const diff = call("config.Diff", { name, fromVersion: current, toVersion: version, hideSecrets: true });
  confirmAction({
    title: `Roll back to version ${version}?`,
    text: ["Its content becomes the next version of ", code(name), ", and watchers get it at once."],
    preview: diff.then(({ diff }) => unifiedDiff(diff)),
    fields: textField("Comment", { name: "comment", maxlength: 250, placeholder: "For the history" }),
    verb: "Roll back",
    async run(field) {
      const request = { name, version, expectedVersion: current, comment: field("comment") };
      const { document } = await call("config.Rollback", request);
      return `${name} is rolled back to version ${version}, as version ${document?.version}.`;
    },
  });
}

/**
 * @param {string} application
 * @param {string} commit
 * @param {string[]} profiles Those to show the change for.
 */
export function pinCommit(application, commit, profiles) {
  const read = (/** @type {string} */ label) =>
    call("config.GetConfig", { application, profiles, label, hideSecrets: true });
  confirmAction({
    title: `Roll back to commit ${short(commit)}?`,
    text: [code(application), " is pinned to this commit. Later commits do not reach it until it is unpinned."],
    preview: Promise.all([read(""), read(commit)]).then(([now, then]) => settingsDiff(now.properties, then.properties)),
    verb: "Roll back",
    async run() {
      await call("config.PinCommit", { application, commit });
      return `${application} is pinned to ${short(commit)}.`;
    },
  });
}

/** @param {Pin} pin */
export function unpin({ application, label }) {
  confirmAction({
    title: "Remove this pin?",
    text: [code(application), " follows ", code(label), " again, and watchers get its latest commit at once."],
    verb: "Unpin",
    async run() {
      await call("config.Unpin", { application, label });
      return `${application} follows ${label} again.`;
    },
  });
}
