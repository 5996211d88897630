// A real `weft up`, and the ways in which a test sets it up and looks into it.

import assert from "node:assert/strict";
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

import type { DescService, MessageInitShape } from "@bufbuild/protobuf";
import { createClient, type Transport } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import { ConfigService } from "../gen/weft/config/v1/config_pb.js";
import { DiscoveryService } from "../gen/weft/discovery/v1/discovery_pb.js";
import { CheckKind, type InstanceSchema } from "../gen/weft/discovery/v1/instance_pb.js";
import type { NewJobSchema } from "../gen/weft/queue/v1/job_pb.js";
import { DelayQueueService } from "../gen/weft/queue/v1/queue_pb.js";

// Generous, since it is only ever spent on a failure.
export const PATIENCE = 30_000;
/** The secret of the admin token `olga`, which every mesh here has. */
export const ADMIN = "the-admin-secret-of-the-console-tests";
export const ECHO = "/demo.v1.EchoService/Echo";

if (!process.env.WEFT_BIN) throw new Error("set WEFT_BIN, or run scripts/check browser");
const binary = resolve(process.env.WEFT_BIN);

export const run = promisify(execFile);

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + PATIENCE;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await setTimeout(50);
  }
}

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "weft-console-"));
  after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

export class Mesh {
  readonly addresses: Record<string, string> = {};
  private log = "";
  private transport?: Transport;

  private constructor(readonly process: ChildProcess) {}

  /** It ends with the test or the file that starts it. */
  static async start(settings: object = {}, ...options: string[]): Promise<Mesh> {
    const folder = scratchFolder();
    const listen = { gateway: "127.0.0.1:0", mesh: "127.0.0.1:0", admin: "127.0.0.1:0" };
    const tokens = [{ name: "olga", kind: "admin", secret: ADMIN }];
    writeFileSync(join(folder, "weft.yaml"), JSON.stringify({ listen, tokens, ...settings }));
    const child = spawn(binary, ["up", ...options], { cwd: folder, env: { PATH: process.env.PATH } });
    after(() => child.kill("SIGKILL"));

    const mesh = new Mesh(child);
    child.stderr.on("data", (chunk) => (mesh.log += String(chunk)));
    createInterface(child.stdout).on("line", (line) => {
      const [, port, address] = /^ +(gateway|mesh|admin) +(\S+)/.exec(line) ?? [];
      if (port) mesh.addresses[port] = address;
    });
    await until("weft says where it listens", () => {
      assert.equal(child.exitCode, null, mesh.log);
      return "admin" in mesh.addresses;
    });
    return mesh;
  }

  get console(): string {
    return `http://${this.addresses.admin}/`;
  }

  /** Matches its name as a process, which ends in its admin port. */
  get name(): RegExp {
    return new RegExp(`:${new URL(this.console).port}(?!\\d)`);
  }

  async kill(): Promise<void> {
    this.process.kill("SIGKILL");
    await once(this.process, "close");
  }

  async cli(...words: string[]): Promise<string> {
    const env = { WEFT_MESH: this.addresses.mesh, WEFT_TOKEN: ADMIN };
    return (await run(binary, words, { env })).stdout;
  }

  /** Runs an action, and waits for a line of the log that matches and names `olga`. */
  async logsOperator(pattern: RegExp, action: () => Promise<void>): Promise<void> {
    const start = this.log.length;
    await action();
    const lines = () => this.log.slice(start).split("\n");
    await until(`the log has ${pattern} by olga`, () =>
      lines().some((line) => pattern.test(line) && /\bby="?olga\b/.test(line)),
    );
  }

  client<Service extends DescService>(service: Service) {
    if (!this.transport) {
      const baseUrl = `http://${this.addresses.mesh}`;
      const sessionManager = new Http2SessionManager(baseUrl);
      this.process.once("close", () => sessionManager.abort());
      this.transport = createGrpcTransport({ baseUrl, sessionManager });
    }
    return createClient(service, this.transport);
  }

  /** Without a health check, so nothing ever connects to the address. */
  async register(instance: MessageInitShape<typeof InstanceSchema> & { $typeName?: undefined }): Promise<void> {
    const defaults = { address: "127.0.0.1:9", lease: { seconds: 3600n }, check: { kind: CheckKind.NONE } };
    await this.client(DiscoveryService).register({ instance: { ...defaults, ...instance } });
  }

  async publish(name: string, content: string, comment = ""): Promise<void> {
    await this.client(ConfigService).publish({ name, content, comment });
  }

  async addDeadJobs(topic: string, reason: string, jobs: MessageInitShape<typeof NewJobSchema>[]): Promise<void> {
    const queue = this.client(DelayQueueService);
    await queue.push({ jobs: jobs.map((job) => ({ ...job, topic })) });
    const taken = await queue.pop({ topic, count: jobs.length, wait: { seconds: 10n } });
    assert.equal(taken.jobs.length, jobs.length);
    await queue.fail({ receipts: taken.jobs.map(({ receipt }) => receipt), reason, giveUp: true });
  }

  /** Calls the demo's service through this gateway. */
  async echo(request: object = {}, headers: Record<string, string> = {}): Promise<Response> {
    const response = await fetch(`http://${this.addresses.gateway}${ECHO}`, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify(request),
    });
    await response.arrayBuffer();
    return response;
  }

  async untilEchoAnswers(): Promise<void> {
    await until("the gateway reaches echo", async () => (await this.echo()).ok);
  }
}
