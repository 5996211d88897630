// Instances, and the health of a service by them.

/** @import {Instance, Reply} from "weft-api" */
/** @import {Live} from "../lib/live.js" */
/** @import {Column} from "./table.js" */
/** @import {Tone} from "./status.js" */

import { putBack, takeOut } from "../actions/instances.js";
import { whole } from "../lib/format.js";
import { param } from "../lib/place.js";
import { button, onlyTroubled, pager } from "./controls.js";
import { loaded } from "./layout.js";
import { status } from "./status.js";
import { table } from "./table.js";
import { ago, link, pairs, second } from "./text.js";

/** @type {Record<Instance["status"], [Tone, string]>} */
export const INSTANCE_STATES = {
  INSTANCE_STATUS_UNSPECIFIED: ["idle", "Unknown"],
  INSTANCE_STATUS_STARTING: ["idle", "Starting"],
  INSTANCE_STATUS_SERVING: ["good", "Serving"],
  INSTANCE_STATUS_UNHEALTHY: ["bad", "Unhealthy"],
  INSTANCE_STATUS_OUT_OF_SERVICE: ["warn", "Out of service"],
};

/**
 * @param {{instanceCount: number, servingCount: number}} counts
 * @returns {[Tone, string]}
 */
export function serviceHealth({ instanceCount, servingCount }) {
  if (!instanceCount) return ["bad", "No instances"];
  const tone = servingCount === instanceCount ? "good" : servingCount ? "warn" : "bad";
  return [tone, `${whole(servingCount)} of ${whole(instanceCount)} serving`];
}

/** @param {Instance} instance */
export function instanceButton(instance) {
  const name = `${instance.id} of ${instance.service}`;
  return instance.status === "INSTANCE_STATUS_OUT_OF_SERVICE"
    ? button("Put back", () => putBack(instance), { label: `Put back ${name}` })
    : button("Take out", () => takeOut(instance), { label: `Take out ${name}` });
}

/** @param {Instance} instance */
function whereabouts({ id, address, ports, kubernetesNamespace, weight }) {
  const notes = [
    address !== id && address,
    ...ports.slice(1).map(({ name, number }) => `${name} on ${number}`),
    kubernetesNamespace && `namespace ${kubernetesNamespace}`,
    weight > 1 && `weight ${weight}`,
  ];
  return [id, second(notes.filter(Boolean).join(" · "))];
}

/**
 * @param {Live<Reply<"discovery.ListInstances">>} answer
 * @param {{withService: boolean}} options
 */
export function instanceList(answer, { withService }) {
  /** @type {Column<Instance>[]} */
  const service = withService ? [{ title: "Service", cell: ({ service }) => link("services", service) }] : [];
  return loaded(answer, ({ instances, nextPageToken }) => [
    table(instances, {
      key: ({ service, id }) => `${service} ${id}`,
      none: param("search") || onlyTroubled() ? "No instance matches." : "No instance is registered.",
      columns: [
        { title: "Instance", kind: "main", cell: whereabouts },
        ...service,
        { title: "State", cell: (one) => [status(...INSTANCE_STATES[one.status]), second(one.statusReason)] },
        { title: "Since", kind: "tight", cell: ({ statusTime }) => ago(statusTime) },
        { title: "Version", cell: ({ version }) => version },
        { title: "Zone", cell: ({ zone }) => zone },
        { title: "Metadata", kind: "wide", cell: ({ metadata }) => pairs(metadata) },
        { title: "Actions", kind: "actions", cell: instanceButton },
      ],
    }),
    pager(nextPageToken),
  ]);
}
