/** @import {Job, TopicStats} from "weft-api" */

import { requeue, requeueAll } from "../actions/queue.js";
import { age, counted, NOTHING, span, whole } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { href, param } from "../lib/place.js";
import { button, pager, paging, searchBox, searching } from "../parts/controls.js";
import { card, heading, loaded, panel, tiles } from "../parts/layout.js";
import { LATE } from "../parts/problems.js";
import { status } from "../parts/status.js";
import { table } from "../parts/table.js";
import { ago, code, link, long, muted, second } from "../parts/text.js";

const SHOWN_BYTES = 48;

/** @param {TopicStats} stats */
function lateness({ oldestDueTime }) {
  if (!oldestDueTime) return NOTHING;
  return age(oldestDueTime) > LATE ? status("warn", span(age(oldestDueTime))) : span(age(oldestDueTime));
}

/** @param {TopicStats} stats */
const deadCount = ({ dead }) => (dead ? status("warn", whole(dead)) : "0");

/** @param {TopicStats} stats */
const delivery = ({ paused }) => (paused ? status("idle", "Paused") : status("good", "Active"));

export function queuePage() {
  const answer = live("queue.Stats", searching(), { every: SLOWLY });
  const none = param("search")
    ? "No topic matches."
    : ["No topic yet. The first job makes one: ", code("weft queue push TOPIC BODY")];
  const list = loaded(answer, ({ topics, nextPageToken }) => [
    table(topics, {
      key: ({ topic }) => topic,
      none,
      columns: [
        { title: "Topic", kind: "main", cell: ({ topic }) => link("queue", topic) },
        { title: "State", kind: "tight", cell: delivery },
        { title: "Delayed", kind: "number", cell: ({ delayed }) => whole(delayed) },
        { title: "Ready", kind: "number", cell: ({ ready }) => whole(ready) },
        { title: "Reserved", kind: "number", cell: ({ reserved }) => whole(reserved) },
        { title: "Dead", kind: "number", cell: deadCount },
        { title: "Lateness", kind: "number", cell: lateness },
      ],
    }),
    pager(nextPageToken),
  ]);
  return [heading("Queue", { tools: searchBox("Search topics") }), card(list)];
}

/** @param {string} topic */
export function topicPage(topic) {
  const answer = live("queue.Stats", { topic }, { every: SLOWLY });
  const dead = live("queue.ListDead", { topic, ...paging(20) }, { every: SLOWLY });
  const stats = answer.data?.topics.at(0);
  return [
    heading(topic, { parent: { title: "Queue", href: href("queue") }, beside: stats && delivery(stats) }),
    loaded(answer, () => stats && figures(stats)),
    panel(
      "Dead jobs",
      loaded(dead, ({ jobs, nextPageToken }) => [jobTable(jobs), pager(nextPageToken)]),
      button("Requeue all", () => requeueAll(topic), { disabled: !dead.data?.jobs.length }),
    ),
  ];
}

/** @param {TopicStats} stats */
function figures(stats) {
  return tiles([
    ["Delayed", whole(stats.delayed)],
    ["Ready", whole(stats.ready)],
    ["Reserved", whole(stats.reserved)],
    ["Dead", deadCount(stats)],
    ["Lateness", lateness(stats)],
  ]);
}

/** @param {Job[]} jobs */
function jobTable(jobs) {
  return table(jobs, {
    key: ({ id }) => id,
    none: "No job is dead.",
    columns: [
      {
        title: "Job",
        kind: "main",
        cell: ({ id, traceparent }) => [id, traceparent && second("trace ", code(traceparent.slice(3, 35)))],
      },
      { title: "Body", kind: "wide", cell: content },
      { title: "Last failure", kind: "wide", cell: ({ reason }) => reason },
      { title: "Attempts", kind: "number", cell: ({ attempt }) => whole(attempt) },
      { title: "Died", kind: "tight", cell: ({ endTime }) => ago(endTime) },
      {
        title: "Actions",
        kind: "actions",
        cell: (job) => button("Requeue", () => requeue(job), { label: `Requeue ${job.id}` }),
      },
    ],
  });
}

/** @param {Job} job */
function content({ body, data }) {
  if (!data) return body ? long(body) : muted("Empty");
  const size = Math.floor((data.replaceAll("=", "").length * 3) / 4);
  const start = atob(data.slice(0, (SHOWN_BYTES / 3) * 4));
  const hex = [...start].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
  return [code(size > SHOWN_BYTES ? `${hex} …` : hex), second(counted(size, "byte"))];
}
