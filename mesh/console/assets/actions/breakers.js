/** @import {ForcedBreaker} from "weft-api" */

import { call, now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { code } from "../parts/text.js";
import { confirmAction, selectField, textField } from "./confirm.js";

/**
 * @param {string[]} services Those to choose from.
 * @param {string[]} methods Those to suggest.
 */
export function forceBreaker(services, methods) {
  const suggestions = methods.map((value) => h("option", { value }));
  confirmAction({
    title: "Force a breaker?",
    text: "This overrules the breakers of every gateway and client, and outlasts restarts.",
    fields: [
      selectField(
        "Service",
        "service",
        services.map((service) => [service, service]),
      ),
      selectField("State", "state", [
        ["open", "Open: refuse every call"],
        ["closed", "Closed: let every call pass"],
      ]),
      textField("Method", { name: "method", list: "methods", placeholder: "All methods", spellcheck: "false" }),
      h("datalist", { id: "methods" }, suggestions),
      selectField("For", "minutes", [
        ["", "Until it is released"],
        ["1", "1 minute"],
        ["10", "10 minutes"],
        ["60", "1 hour"],
        ["480", "8 hours"],
      ]),
    ],
    verb: "Force",
    async run(field) {
      const [service, method, minutes] = [field("service"), field("method"), Number(field("minutes"))];
      const state = field("state") === "open" ? "FORCED_STATE_OPEN" : "FORCED_STATE_CLOSED";
      const expireTime = minutes ? new Date(now() + minutes * 60_000).toISOString() : undefined;
      await call("discovery.ForceBreaker", { breaker: { service, method, state, expireTime } });
      return `The breaker of ${service} is forced ${field("state")} for ${method || "all methods"}.`;
    },
  });
}

/** @param {ForcedBreaker} breaker */
export function releaseBreaker({ service, method }) {
  confirmAction({
    title: "Release this breaker?",
    text: ["The breaker of ", code(service), " for ", code(method) || "all methods", " decides by itself again."],
    verb: "Release",
    async run() {
      await call("discovery.ForceBreaker", { breaker: { service, method } });
      return `The breaker of ${service} is released.`;
    },
  });
}
