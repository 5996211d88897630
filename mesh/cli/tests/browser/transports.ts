// Real gRPC-Web clients behind one interface, so that each test runs on all of them.

import { fromBinary, toBinary, type DescMethod, type Message } from "@bufbuild/protobuf";
import { ConnectError, createClient, type CallOptions } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import grpcWeb from "grpc-web";

export type Headers = Record<string, string>;

export interface Status {
  code: number;
  message: string;
}

/** Makes a call, hands over each reply as it arrives, and gives the status that the library reports. */
export type Transport = (
  gateway: string,
  method: DescMethod,
  request: Message,
  headers: Headers,
  onReply: (reply: Message) => void,
) => Promise<Status>;

const OK = { code: 0, message: "" };

// It makes the calls that protoc-gen-grpc-web's code does. That plugin's npm package only downloads it.
function official(format: "text" | "binary"): Transport {
  return (gateway, method, request, headers, onReply) => {
    const path = `/${method.parent.typeName}/${method.name}`;
    const unary = method.methodKind === "unary";
    const messageClass = Object as unknown as new () => Message;
    const descriptor = new grpcWeb.MethodDescriptor(
      path,
      unary ? grpcWeb.MethodType.UNARY : grpcWeb.MethodType.SERVER_STREAMING,
      messageClass,
      messageClass,
      (message: Message) => toBinary(method.input, message),
      (bytes: Uint8Array) => fromBinary(method.output, bytes),
    );
    const client = new grpcWeb.GrpcWebClientBase({ format });
    return new Promise((resolve) => {
      const fail = ({ code, message }: grpcWeb.RpcError) => resolve({ code, message });
      if (unary) {
        client.rpcCall(gateway + path, request, headers, descriptor, (error, reply) => {
          if (error) return fail(error);
          onReply(reply);
          resolve(OK);
        });
      } else {
        client
          .serverStreaming(gateway + path, request, headers, descriptor)
          .on("data", onReply)
          .on("error", fail)
          .on("status", ({ code }) => code === 0 && resolve(OK));
      }
    });
  };
}

const connectWeb: Transport = async (gateway, method, request, headers, onReply) => {
  const transport = createGrpcWebTransport({ baseUrl: gateway });
  const client = createClient(method.parent, transport) as Record<string, ConnectMethod>;
  try {
    const result = client[method.localName](request, { headers });
    if (result instanceof Promise) onReply(await result);
    else for await (const reply of result) onReply(reply);
    return OK;
  } catch (error) {
    const { code, rawMessage } = ConnectError.from(error);
    return { code, message: rawMessage };
  }
};

type ConnectMethod = (request: Message, options: CallOptions) => Promise<Message> | AsyncIterable<Message>;

export const transports = {
  "grpc-web as text": official("text"),
  "grpc-web as binary": official("binary"),
  "connect-web": connectWeb,
};
