/** @import {Job} from "weft-api" */

import { call } from "../lib/api.js";
import { counted } from "../lib/format.js";
import { code } from "../parts/text.js";
import { confirmAction } from "./confirm.js";

/** @param {Job} job */
export function requeue({ topic, id }) {
  confirmAction({
    title: "Requeue this job?",
    text: [code(id), " of ", code(topic), " is ready at once, with all its retries."],
    verb: "Requeue",
    async run() {
      const { count } = await call("queue.RequeueDead", { topic, ids: [id] });
      return count ? "1 job is ready again." : "That job was no longer dead.";
    },
  });
}

/** @param {string} topic */
export function requeueAll(topic) {
  confirmAction({
    title: "Requeue all dead jobs?",
    text: ["Every dead job of ", code(topic), " is ready at once, with all its retries."],
    verb: "Requeue all",
    async run() {
      let [total, more] = [0, true];
      while (more) {
        const reply = await call("queue.RequeueDead", { topic, all: true });
        [total, more] = [total + reply.count, reply.more];
      }
      return `${counted(total, "job is", "jobs are")} ready again.`;
    },
  });
}
