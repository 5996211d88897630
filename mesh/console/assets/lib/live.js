// A page asks for its data while it is drawn, and gets what is known so far. Whatever the last drawing asked
// for is kept fresh, with one call at a time for each question. The rest is forgotten.

/** @import {Method, Reply, Request} from "weft-api" */

import { ApiError, call, now } from "./api.js";
import { redraw } from "./frame.js";

/**
 * @template T
 * @typedef {{data?: T, error?: ApiError}} Live With both, the data is the last that could be had.
 */

/**
 * @typedef {object} Question
 * @property {Live<unknown>} answer
 * @property {() => Promise<unknown>} ask
 * @property {string} request As JSON, to notice when it changes.
 * @property {number} every
 * @property {number} due
 * @property {boolean} busy
 * @property {number} [answerTime]
 */

const TICK = 2000;
const TIMEOUT = 8000;

/** For what is costly to ask, or seldom changes. */
export const SLOWLY = 5000;

/** @type {Map<string, Question>} */
let questions = new Map();
/** @type {Map<string, Question>} */
let earlier = new Map();
let paused = false;

/**
 * @template {Method} M
 * @param {M} method
 * @param {Request<M>} request When it changes, the old data stays until the new has come.
 * @param {{name?: string, every?: number}} options `name` tells apart a page's questions to one method.
 * @returns {Live<Reply<M>>}
 */
export function live(method, request, { name = "", every = TICK } = {}) {
  const key = `${method} ${name}`;
  const text = JSON.stringify(request);
  const ask = () => call(method, request, { timeout: TIMEOUT });
  const question = questions.get(key) ??
    earlier.get(key) ?? { answer: {}, ask, request: text, every, due: 0, busy: false };
  if (question.request !== text) Object.assign(question, { ask, request: text, due: 0, answerTime: undefined });
  questions.set(key, question);
  return /** @type {Live<Reply<M>>} */ (question.answer);
}

/**
 * Runs a drawing, and then asks what is new in it.
 * @param {() => void} draw
 */
export function collect(draw) {
  earlier = questions;
  questions = new Map();
  draw();
  for (const question of questions.values()) if (question.due === 0) void poll(question);
}

/** @param {Question} question */
async function poll(question) {
  if (question.busy) return;
  const { request } = question;
  question.busy = true;
  // Whole ticks keep the questions in step, so that a page changes once and not piece by piece.
  question.due = Math.floor((performance.now() + question.every) / 1000) * 1000;
  try {
    question.answer = { data: await question.ask() };
    if (request === question.request) question.answerTime = now();
  } catch (error) {
    // Data for another request would be wrong, and not merely old.
    const data = question.answerTime === undefined ? undefined : question.answer.data;
    question.answer = { data, error: ApiError.from(error) };
  }
  question.busy = false;
  redraw();
}

function tick() {
  setTimeout(tick, 1005 - (performance.now() % 1000));
  if (paused || document.hidden) return;
  for (const question of questions.values()) if (question.due <= performance.now()) void poll(question);
}
tick();

/** Asks everything again, as after an action. */
export function refresh() {
  for (const question of questions.values()) question.due = 0;
  redraw();
}

/**
 * Drops answers, so that those of one page or token never show under another.
 * @param {Method} [except]
 */
export function forget(except) {
  for (const key of questions.keys()) if (key !== `${except} `) questions.delete(key);
}

export const isPaused = () => paused;

export function togglePause() {
  paused = !paused;
  if (paused) redraw();
  else refresh();
}

/**
 * While the mesh does not answer: when the oldest data on the page was had, if there is any.
 * @param {{besides: Method}} options A question that is too rare to tell when an outage ends.
 */
export function outage({ besides }) {
  const failed = [...questions].flatMap(([key, question]) =>
    key !== `${besides} ` && question.answer.error?.unanswered ? question : [],
  );
  if (!failed.length) return undefined;
  const times = failed.flatMap(({ answerTime }) => answerTime ?? []);
  return { since: times.length ? Math.min(...times) : undefined };
}

/** Whether a replica has said that it is cut off from its database. */
export function isCutOff() {
  return [...questions.values()].some(
    ({ answer: { data } }) => data instanceof Object && "stale" in data && data.stale,
  );
}
