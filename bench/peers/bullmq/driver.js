// Runs the harness's plans on BullMQ: one JSON line in, one record of what happened out.

import { EventEmitter, once } from "node:events";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { Queue, Worker } from "bullmq";

/**
 * As in src/queue/plan.rs. Times are in milliseconds, and a plan with a `rate` is paced.
 * @typedef {{ producers: number, batch: number, held: number, lead: number, length: number,
 *   rate: number | null, delay: number, bodyBytes: number }} Plan
 */

const connection = { host: "127.0.0.1", port: Number(process.argv[2]) };
// Nobody reads the stream of events, so it is kept as short as it can be.
const queueOptions = { connection, streams: { events: { maxLen: 0 } } };

// Date.now() rounds down, so each reading is a lower bound for the origin, and the highest is the best.
let origin = -Infinity;

/** The wall clock with fractions of a millisecond. */
function now() {
  const [wall, elapsed] = [Date.now(), performance.now()];
  origin = Math.max(origin, wall - elapsed);
  return origin + elapsed;
}

/** @param {Plan} plan */
async function run(plan) {
  const progress = new EventEmitter().setMaxListeners(0);
  const record = { pushed: 0, finished: /** @type {number[]} */ ([]), lateness: /** @type {number[]} */ ([]) };

  const queue = new Queue("bench", queueOptions);
  /** @param {import("bullmq").Job<string>} job */
  const handle = async (job) => {
    if (plan.rate) record.lateness.push(now() - job.timestamp - plan.delay);
  };
  const worker = new Worker("bench", handle, { connection, concurrency: plan.held });
  worker.on("completed", (job) => {
    record.finished.push(Number(job.data));
    if (record.finished.length % plan.batch === 0) progress.emit("finished");
  });
  await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

  const newJob = () => ({
    name: "job",
    // JSON adds two quotes.
    data: String(record.pushed++).padStart(plan.bodyBytes - 2, "0"),
    opts: { removeOnComplete: true, delay: plan.delay },
  });
  const pushOne = () => {
    const { name, data, opts } = newJob();
    return queue.add(name, data, opts);
  };
  /** @param {number} jobs */
  const untilAtMost = async (jobs) => {
    while (record.pushed - record.finished.length > jobs) await once(progress, "finished");
  };

  const [started, cpuBefore] = [now(), process.cpuUsage()];
  const flatOut = async () => {
    while (now() - started < plan.length) {
      await (plan.batch === 1 ? pushOne() : queue.addBulk(Array.from({ length: plan.batch }, newJob)));
      await untilAtMost(plan.lead);
    }
  };
  /** @param {number} rate */
  const paced = async (rate) => {
    const pushes = [];
    while (now() - started < plan.length) {
      while (record.pushed < ((now() - started) * rate) / 1e3) pushes.push(pushOne());
      await sleep(1);
    }
    await Promise.all(pushes);
  };
  await (plan.rate ? paced(plan.rate) : Promise.all(Array.from({ length: plan.producers }, flatOut)));
  await untilAtMost(0);
  const [took, cpu] = [now() - started, process.cpuUsage(cpuBefore)];

  await Promise.all([worker.close(), queue.close()]);
  return { ...record, took, cpu: (cpu.user + cpu.system) / 1e3 };
}

for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(`${JSON.stringify(await run(JSON.parse(line)))}\n`);
}
