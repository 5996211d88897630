// Calls to the mesh's gRPC methods, as JSON.

/** @import {Method, Reply, Request} from "weft-api" */

import { redraw } from "./frame.js";
import { session } from "./session.js";

const SERVICES = {
  admin: "weft.admin.v1.AdminService",
  monitor: "weft.admin.v1.MonitorService",
  discovery: "weft.discovery.v1.DiscoveryService",
  config: "weft.config.v1.ConfigService",
  queue: "weft.queue.v1.DelayQueueService",
};

/** The `Date` header has whole seconds and takes time to arrive, so a smaller difference means nothing. */
const LEAST_SKEW = 10_000;
let skew = 0;

/** The time on the mesh's clock, so that ages and expiries are right on a machine whose own is wrong. */
export const now = () => Date.now() + skew;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {{status?: number, code?: string, requestId?: string}} details
   */
  constructor(message, { status = 0, code = "", requestId = "" } = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.requestId = requestId;
  }

  /** No answer came from Weft: at most one from a proxy before it. */
  get unanswered() {
    return !this.code;
  }

  /** The role does not run, or cannot be reached from this process. */
  get absent() {
    return this.code === "C0111";
  }

  get refused() {
    return this.status === 401 || this.status === 403;
  }

  /** @param {unknown} error */
  static from(error) {
    return error instanceof ApiError ? error : new ApiError(error instanceof Error ? error.message : "unknown error");
  }
}

/**
 * @template {Method} M
 * @param {M} method Such as `queue.Stats`.
 * @param {Request<M>} request
 * @param {{token?: string, timeout?: number}} options
 * @returns {Promise<Reply<M>>}
 */
export async function call(method, request, { token = session.token, timeout = 60_000 } = {}) {
  const [service, name] = /** @type {[keyof SERVICES, string]} */ (method.split("."));
  let response, text;
  try {
    response = await fetch(`api/${SERVICES[service]}/${name}`, {
      method: "POST",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new ApiError("the mesh does not answer");
  }

  const difference = Date.parse(response.headers.get("date") ?? "") - Date.now();
  skew = Math.abs(difference) > LEAST_SKEW ? difference : 0;

  const body = parse(text);
  if (response.ok && body) return /** @type {Reply<M>} */ (body);

  const { message, ...details } = /** @type {{message?: string, code?: string, requestId?: string}} */ (body ?? {});
  const error = new ApiError(message ?? `HTTP status ${response.status}`, { ...details, status: response.status });
  if (error.refused && token === session.token) {
    session.refusal = error.message;
    redraw();
  }
  throw error;
}

/**
 * @param {string} text
 * @returns {unknown}
 */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
