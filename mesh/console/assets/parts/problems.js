// All that is wrong now, besides failed calls, gathered from every role.

/** @import {Guard, Node, Reply} from "weft-api" */
/** @import {View} from "../lib/dom.js" */
/** @import {Live} from "../lib/live.js" */

import { h } from "../lib/dom.js";
import { age, counted, span } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { href } from "../lib/place.js";
import { bulkheadUse, forcedBreakers, forcedState, forcedTime, guardKey, guardScope, releaseButton } from "./guards.js";
import { INSTANCE_STATES, instanceButton } from "./instances.js";
import { status } from "./status.js";
import { table } from "./table.js";
import { ago, code, commas, instanceLink, link, muted } from "./text.js";

/** @typedef {{key: string, state: View, where: View, why: View, action?: View}} Problem */

/** Of each kind, so that one kind cannot bury the others. */
const MOST = 6;
const TOPICS = 1000;
/** A ready job that has waited this long has too few consumers. */
export const LATE = 60_000;

/** @param {Live<Reply<"monitor.ListNodes">>} nodes */
export function findProblems(nodes) {
  const guards = live("monitor.ListGuards", { onlyTroubled: true, pageSize: 200 });
  const forced = forcedBreakers();
  const instances = live("discovery.ListInstances", { onlyTroubled: true, pageSize: 50 });
  const config = live("config.GetStatus", {}, { every: SLOWLY });
  const queue = live("queue.Stats", { pageSize: TOPICS }, { every: SLOWLY });

  const problems = [
    ...capped("breakers and bulkheads", "services", guardProblems(guards.data?.guards ?? [])),
    ...capped("forced breakers", "services", forcedProblems(forced.data)),
    ...capped("instances", "instances", instanceProblems(instances.data)),
    ...capped("processes", "processes", nodeProblems(nodes.data?.nodes ?? [])),
    ...capped("problems with config", "config", configProblems(config.data)),
    ...capped("topics", "queue", queueProblems(queue.data)),
  ];
  /** @type {[string, Live<unknown>][]} */
  const sources = [
    ["breakers", guards],
    ["forced breakers", forced],
    ["instances", instances],
    ["processes", nodes],
    ["config", config],
    ["the queue", queue],
  ];
  return { problems, sources, gaps: queue.data?.nextPageToken ? [`topics after the first ${TOPICS}`] : [] };
}

/** @param {Problem[]} problems */
export function problemTable(problems) {
  return table(problems, {
    key: ({ key }) => key,
    none: "",
    columns: [
      { title: "Problem", kind: "tight", cell: ({ state }) => state },
      { title: "Where", cell: ({ where }) => where },
      { title: "Details", kind: "wide", cell: ({ why }) => why },
      { title: "Actions", kind: "actions", cell: ({ action }) => action },
    ],
  });
}

/**
 * @param {string} kind
 * @param {string} section Where the rest are.
 * @param {Problem[]} problems
 * @returns {Problem[]}
 */
function capped(kind, section, problems) {
  const shown = problems.slice(0, MOST).map((problem) => ({ ...problem, key: `${kind} ${problem.key}` }));
  if (problems.length <= MOST) return shown;
  const target = href(section, "", { troubled: section === "instances" ? "1" : "" });
  return [...shown, { key: kind, state: muted("And more"), where: h("a", { href: target }, `More ${kind}`), why: "" }];
}

/**
 * One problem for all the gateways that have it.
 * @param {Guard[]} guards
 * @returns {Problem[]}
 */
function guardProblems(guards) {
  /** @type {Map<string, Guard[]>} */
  const groups = new Map();
  for (const guard of guards) groups.set(guardKey(guard), [...(groups.get(guardKey(guard)) ?? []), guard]);
  return [...groups].map(([key, group]) => {
    const { service, breaker, bulkhead, avoidedAddress = "" } = group[0];
    const gateways = group.length > 3 ? counted(group.length, "gateway") : commas(group.map((one) => one.gateway));
    const scope = muted([guardScope(group[0]) && ` · ${guardScope(group[0])}`, " · at ", gateways]);
    const where = link("services", service);
    if (breaker) {
      const open = group.some((one) => one.breaker?.state === "BREAKER_STATE_OPEN");
      const state = open ? status("bad", "Breaker open") : status("warn", "Breaker half open");
      return { key, state, where, why: [code(breaker.method), scope] };
    }
    if (bulkhead) return { key, state: status("bad", "Bulkhead full"), where, why: [bulkheadUse(bulkhead), scope] };
    const instance = [where, " / ", instanceLink(service, avoidedAddress)];
    return { key, state: status("warn", "Instance avoided"), where: instance, why: ["Its calls fail", scope] };
  });
}

/**
 * @param {Reply<"discovery.ListForcedBreakers"> | undefined} reply
 * @returns {Problem[]}
 */
function forcedProblems(reply) {
  return (reply?.breakers ?? []).map((breaker) => ({
    key: `${breaker.service} ${breaker.method}`,
    state: forcedState(breaker),
    where: link("services", breaker.service),
    why: ["The breaker of ", code(breaker.method) || "all methods", ", ", forcedTime(breaker)],
    action: releaseButton(breaker),
  }));
}

/**
 * @param {Reply<"discovery.ListInstances"> | undefined} reply
 * @returns {Problem[]}
 */
function instanceProblems(reply) {
  const all = reply?.instances ?? [];
  // Every instance starts, so that is a problem only if it lasts.
  const starting = all.filter((one) => one.status === "INSTANCE_STATUS_STARTING" && age(one.statusTime) > 10_000);
  const unhealthy = all.filter((one) => one.status === "INSTANCE_STATUS_UNHEALTHY");
  const out = all.filter((one) => one.status === "INSTANCE_STATUS_OUT_OF_SERVICE");
  return [...unhealthy, ...out, ...starting].map((instance) => ({
    key: `${instance.service} ${instance.id}`,
    state: status(...INSTANCE_STATES[instance.status]),
    where: [link("services", instance.service), " / ", instanceLink(instance.service, instance.id)],
    why: instance.statusReason,
    action: instanceButton(instance),
  }));
}

/**
 * @param {Node[]} nodes
 * @returns {Problem[]}
 */
function nodeProblems(nodes) {
  const silent = nodes.filter(({ state }) => state === "NODE_STATE_SILENT");
  const behind = nodes.filter(({ state, settingsProblem }) => state === "NODE_STATE_READY" && settingsProblem);
  return [
    ...silent.map(({ name, roles, reportTime }) => ({
      key: name,
      state: status("bad", "Process silent"),
      where: link("processes", name),
      why: ["Last heard ", ago(reportTime), muted(` (${roles.join(", ")})`)],
    })),
    ...behind.map(({ name, settingsProblem }) => ({
      key: name,
      state: status("warn", "Settings not applied"),
      where: link("processes", name),
      why: settingsProblem,
    })),
  ];
}

/**
 * @param {Reply<"config.GetStatus"> | undefined} reply
 * @returns {Problem[]}
 */
function configProblems(reply) {
  const toConfig = (/** @type {string} */ text) => h("a", { href: href("config") }, text);
  const failing = reply?.sources.filter(({ problem }) => problem) ?? [];
  return [
    ...failing.map(({ name, problem }) => ({
      key: name,
      state: status("bad", "Config source fails"),
      where: toConfig(name),
      why: problem,
    })),
    ...(reply?.brokenFiles ?? []).map(({ source, file, line, cause, servesLastGood }) => ({
      key: `${source} ${file}`,
      state: status(servesLastGood ? "warn" : "bad", "Config file broken"),
      where: toConfig(line ? `${file}:${line}` : file),
      why: [cause, servesLastGood && muted(" Its last good version is served.")],
    })),
  ];
}

/**
 * @param {Reply<"queue.Stats"> | undefined} reply
 * @returns {Problem[]}
 */
function queueProblems(reply) {
  return (reply?.topics ?? []).flatMap(({ topic, dead, ready, paused, oldestDueTime }) => {
    const where = link("queue", topic);
    const problems = [];
    if (dead) {
      const why = `${counted(dead, "job has", "jobs have")} no retries left`;
      problems.push({ key: `dead ${topic}`, state: status("warn", "Dead jobs"), where, why });
    }
    if (oldestDueTime && age(oldestDueTime) > LATE) {
      const why = `${counted(ready, "job waits", "jobs wait")}, the oldest for ${span(age(oldestDueTime))}`;
      problems.push({ key: `late ${topic}`, state: status("warn", paused ? "Topic paused" : "Jobs late"), where, why });
    }
    return problems;
  });
}
