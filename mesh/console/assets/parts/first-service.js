// What an empty mesh shows.

import { h } from "../lib/dom.js";
import { panel } from "./layout.js";

const STEPS = [
  [
    "Register a gRPC server that has reflection turned on. It needs no change.",
    "weft register orders 127.0.0.1:50051 --expose",
  ],
  ["The gateway learns its methods. List them, and call one.", "grpcurl -plaintext localhost:8080 list"],
  ["Or, to look around first, start Weft with an echo service.", "weft up --demo"],
];

export function firstService() {
  const steps = STEPS.map(([text, command]) => h("li", {}, h("p", {}, text), h("pre", {}, command)));
  return panel("Add your first service", h("ul.steps", {}, steps));
}
