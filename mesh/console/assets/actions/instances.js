/** @import {Instance} from "weft-api" */

import { call } from "../lib/api.js";
import { code } from "../parts/text.js";
import { confirmAction, textField } from "./confirm.js";

/** @param {Instance} instance */
export function takeOut({ service, id }) {
  confirmAction({
    title: "Take this instance out of service?",
    text: [code(id), " of ", code(service), " gets no new calls until it is put back, even if it restarts."],
    fields: textField("Reason", { name: "reason", maxlength: 200, placeholder: "For whoever finds it so" }),
    verb: "Take out",
    async run(field) {
      await call("discovery.SetOutOfService", { service, id, outOfService: true, reason: field("reason") });
      return `${id} is out of service.`;
    },
  });
}

/** @param {Instance} instance */
export function putBack({ service, id }) {
  confirmAction({
    title: "Put this instance back in service?",
    text: [code(id), " of ", code(service), " gets calls again while it is healthy."],
    verb: "Put back",
    async run() {
      await call("discovery.SetOutOfService", { service, id, outOfService: false });
      return `${id} is back in service.`;
    },
  });
}
