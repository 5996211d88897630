// Shows over HTTP what eureka-js-client knows. Its one argument is its settings, as JSON.

import { createServer } from "node:http";
import process from "node:process";
import { Eureka } from "eureka-js-client";

const { port, mesh, token, lease, metadata } = JSON.parse(process.argv[2]);
const [host, meshPort] = mesh.split(":");

const client = new Eureka({
  shouldUseDelta: true,
  instance: {
    app: "node",
    hostName: "127.0.0.1",
    ipAddr: "127.0.0.1",
    port: { $: port, "@enabled": true },
    vipAddress: "node",
    dataCenterInfo: { name: "MyOwn" },
    leaseInfo: { renewalIntervalInSecs: 1, durationInSecs: lease },
    metadata,
  },
  eureka: { host, port: Number(meshPort), heartbeatInterval: 1000, registryFetchInterval: 1000 },
  requestMiddleware: (options, done) => done({ ...options, auth: { user: "x", password: token } }),
});

/** @param {string} service */
function peers(service) {
  // Following deltas, the client keeps instances that are no longer up.
  const up = client.getInstancesByVipAddress(service).filter((peer) => peer.status === "UP");
  return up.map((peer) => ({ address: `${peer.hostName}:${Object(peer.port).$}`, metadata: peer.metadata }));
}

createServer(({ url = "" }, response) => {
  response.end(url === "/name" ? "node" : JSON.stringify(peers(url.replace("/peers/", ""))));
}).listen(port, "127.0.0.1", () => client.start());

process.on("SIGTERM", () => client.stop((error) => process.exit(error ? 1 : 0)));
