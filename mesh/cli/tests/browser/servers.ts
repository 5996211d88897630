// What stands around the browser: the sites that serve the page, Weft, and a backend.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import type { AddressInfo, Server } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { after } from "node:test";

import { Code, ConnectError } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";

import { ProbeService } from "./gen/probe/v1/probe_pb.js";

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close());
  return (server.address() as AddressInfo).port;
}

/** Gives the origin. To a browser, `localhost` is another site than the gateway's `127.0.0.1`. */
export async function startSite(): Promise<string> {
  const files = new Map([
    ["/", ["text/html", '<!doctype html><body><script src="/page.js"></script>']],
    ["/page.js", ["text/javascript", readFileSync("dist/page.js", "utf8")]],
  ]);
  const server = http.createServer((request, response) => {
    const [type, content] = files.get(request.url!) ?? [];
    if (content) response.writeHead(200, { "content-type": `${type}; charset=utf-8` }).end(content);
    else response.writeHead(404).end();
  });
  return `http://localhost:${await listen(server)}`;
}

/** It speaks only gRPC, so whatever else works is the gateway's doing. */
export class Backend {
  address = "";
  /** The path of each request for the probe service, valid or not. */
  paths: string[] = [];
  /** What Follow sends: texts, and perhaps an error to end with. */
  feed = new PassThrough({ objectMode: true });
  /** Of the last Follow. It is aborted when the call ends. */
  following?: AbortSignal;

  reset(): void {
    this.paths = [];
    this.feed.end();
    this.feed = new PassThrough({ objectMode: true });
  }

  async start(): Promise<this> {
    const adapter = connectNodeAdapter({
      grpcWeb: false,
      connect: false,
      routes: (router) =>
        router.service(ProbeService, {
          echo: ({ text, fail }) => {
            if (fail) throw new ConnectError(text, Code.FailedPrecondition);
            return { text };
          },
          follow: (_, { signal }) => this.follow(signal),
          whoAmI: (_, { requestHeader }) => ({ user: requestHeader.get("x-weft-user") ?? "" }),
          touch: () => ({}),
        }),
    });
    const server = http2.createServer((request, response) => {
      // The gateway's own questions are no calls.
      if (!request.url.startsWith("/grpc.")) this.paths.push(request.url);
      adapter(request, response);
    });
    this.address = `127.0.0.1:${await listen(server)}`;
    return this;
  }

  private async *follow(signal: AbortSignal): AsyncIterable<{ text: string }> {
    this.following = signal;
    for await (const item of this.feed as AsyncIterable<string | ConnectError>) {
      if (item instanceof ConnectError) throw item;
      yield { text: item };
    }
  }
}

/** Runs `weft up` with these settings under `gateway`, and gives the gateway's URL. */
export async function startWeft(gateway: object): Promise<string> {
  if (!process.env.WEFT_BIN) throw new Error("set WEFT_BIN, or run scripts/check browser");
  const folder = mkdtempSync(join(tmpdir(), "weft-browser-"));
  const listen = { gateway: "127.0.0.1:0", mesh: "127.0.0.1:0", admin: "127.0.0.1:0" };
  writeFileSync(join(folder, "weft.yaml"), JSON.stringify({ listen, gateway }));
  const weft = spawn(resolve(process.env.WEFT_BIN), ["up"], {
    cwd: folder,
    env: { WEFT_LOG: "error" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(weft, "close");
  after(async () => {
    weft.kill("SIGKILL");
    await closed;
    rmSync(folder, { recursive: true });
  });
  for await (const line of createInterface(weft.stdout)) {
    const address = /^ +gateway +(\S+)/.exec(line)?.[1];
    if (address) return `http://${address}`;
  }
  throw new Error("weft ended without saying where it listens");
}
