import { whole } from "../lib/format.js";
import { live, SLOWLY } from "../lib/live.js";
import { onlyTroubled, searchBox, searching, troubledBox } from "../parts/controls.js";
import { firstService } from "../parts/first-service.js";
import { instanceList } from "../parts/instances.js";
import { card, heading } from "../parts/layout.js";
import { muted } from "../parts/text.js";

export function instancesPage() {
  const answer = live("discovery.ListInstances", { ...searching(), onlyTroubled: onlyTroubled() });
  const size = live("discovery.ListServices", { pageSize: 1 }, { every: SLOWLY }).data?.size;
  const unused = size?.instanceCount === 0 && !answer.data?.instances.length;
  return [
    heading("Instances", {
      beside: size && muted(`${whole(size.servingCount)} of ${whole(size.instanceCount)} serving`),
      tools: [troubledBox(), searchBox("Search instances")],
    }),
    unused ? firstService() : card(instanceList(answer, { withService: true })),
  ];
}
