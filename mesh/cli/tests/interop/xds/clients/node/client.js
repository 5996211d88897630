// The @grpc/grpc-js-xds client of the xDS tests. ../../stock_client.py describes its input and output.

import console from "node:console";
import process from "node:process";
import { Buffer } from "node:buffer";
import { createInterface } from "node:readline";

import grpc from "@grpc/grpc-js";
import xds from "@grpc/grpc-js-xds";

xds.register();

const credentials = new xds.XdsChannelCredentials(grpc.credentials.createInsecure());
const clients = new Map();
const encode = () => Buffer.alloc(0);
// A short StringValue is a tag, a length and the text.
const decode = (bytes) => bytes.subarray(2).toString();

for await (const line of createInterface({ input: process.stdin })) {
  const [target, method, ...headers] = line.split(" ");
  if (!clients.has(target)) clients.set(target, new grpc.Client(target, credentials));
  const metadata = new grpc.Metadata();
  while (headers.length > 0) metadata.add(headers.shift(), headers.shift());
  clients.get(target).makeUnaryRequest(method, encode, decode, null, metadata, (error, reply) => {
    console.log(error ? `${error.code} ${JSON.stringify(error.details)}` : `0 ${reply}`);
  });
}
process.exit();
