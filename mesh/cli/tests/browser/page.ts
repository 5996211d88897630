// The page's script. Tests call it as `window.caller`.

import { fromJson, toJson, type DescMessage, type JsonValue } from "@bufbuild/protobuf";

import { ProbeService } from "./gen/probe/v1/probe_pb.js";
import { UserService } from "./gen/weft/user/v1/user_pb.js";
import { transports, type Headers, type Status } from "./transports.js";

const methods = { ...ProbeService.method, ...UserService.method };

export interface Call {
  client: keyof typeof transports;
  gateway: string;
  method: keyof typeof methods;
  request: Record<string, string | boolean>;
  headers: Headers;
}

export interface Form {
  action: string;
  enctype: string;
  fields: Record<string, string>;
}

const caller = {
  /** What the last call has received so far. */
  replies: [] as JsonValue[],

  async call({ client, gateway, method, request, headers }: Call): Promise<Status & { replies: JsonValue[] }> {
    const { input, output } = methods[method];
    const replies: JsonValue[] = (caller.replies = []);
    const status = await transports[client](gateway, methods[method], fromJson(input, request), headers, (reply) =>
      replies.push(toJson(output as DescMessage, reply)),
    );
    return { ...status, replies };
  },

  /** Reads a reply as lines of JSON, and gives its HTTP status. */
  async fetchLines(url: string, init: RequestInit): Promise<{ status: number; replies: JsonValue[] }> {
    const replies: JsonValue[] = (caller.replies = []);
    const response = await fetch(url, init);
    let rest = "";
    for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + text).split("\n");
      rest = lines.pop()!;
      replies.push(...lines.map((line) => JSON.parse(line) as JsonValue));
    }
    if (rest) replies.push(JSON.parse(rest) as JsonValue);
    return { status: response.status, replies };
  },

  submit({ action, enctype, fields }: Form): void {
    const form = Object.assign(document.createElement("form"), { method: "post", action, enctype });
    for (const [name, value] of Object.entries(fields)) {
      form.append(Object.assign(document.createElement("input"), { name, value }));
    }
    document.body.append(form);
    form.submit();
  },
};

declare global {
  interface Window {
    caller: typeof caller;
  }
}

window.caller = caller;
