// The console's view of the API, derived from the protos, so that tsc notices when the two part.

import type { DescMessage, Message, MessageJsonType, MessageShape } from "@bufbuild/protobuf";

import type { AdminService } from "../gen/weft/admin/v1/admin_pb.js";
import type { MonitorService } from "../gen/weft/admin/v1/monitor_pb.js";
import type { ConfigService } from "../gen/weft/config/v1/config_pb.js";
import type { DiscoveryService } from "../gen/weft/discovery/v1/discovery_pb.js";
import type { DelayQueueService } from "../gen/weft/queue/v1/queue_pb.js";

type Named<Prefix extends string, Service extends { method: object }> = {
  [Name in keyof Service["method"] & string as `${Prefix}.${Capitalize<Name>}`]: Service["method"][Name];
};

type Methods = Named<"admin", typeof AdminService> &
  Named<"monitor", typeof MonitorService> &
  Named<"discovery", typeof DiscoveryService> &
  Named<"config", typeof ConfigService> &
  Named<"queue", typeof DelayQueueService>;

/** A field's type in the generated class, where the members of a oneof stand apart. */
type Field<Shape, Key> = NonNullable<
  Key extends keyof Shape ? Shape[Key] : Extract<Shape[keyof Shape], { case: Key; value: unknown }>["value"]
>;

type Always<Shape> = { [Key in keyof Shape]-?: undefined extends Shape[Key] ? never : Key }[keyof Shape];

/** JSON with its default values printed: only messages, optional fields and oneofs can be absent. */
type Printed<Shape, Json> = [Json] extends [(infer Item)[]]
  ? Printed<Shape extends (infer One)[] ? One : never, Item>[]
  : [Json] extends [object]
    ? Shape extends Message
      ? { [Key in keyof Json & Always<Shape>]: Printed<Field<Shape, Key>, NonNullable<Json[Key]>> } & {
          [Key in Exclude<keyof Json, Always<Shape>>]?: Printed<Field<Shape, Key>, NonNullable<Json[Key]>>;
        }
      : Record<string, Printed<Shape[keyof Shape], Json[keyof Json]>>
    : number extends Json
      ? number
      : Json;

type Schema<M extends Method, Side extends "input" | "output"> = Extract<Methods[M][Side], DescMessage>;

export type Method = keyof Methods;
export type Request<M extends Method> = MessageJsonType<Schema<M, "input">>;
export type Reply<M extends Method> = Printed<MessageShape<Schema<M, "output">>, MessageJsonType<Schema<M, "output">>>;

export type Node = Reply<"monitor.ListNodes">["nodes"][number];
export type MeshRoute = Reply<"monitor.ListMeshRoutes">["routes"][number];
export type Route = NonNullable<MeshRoute["route"]>;
export type Traffic = Reply<"monitor.GetTraffic">["traffic"][number];
export type Rates = Traffic["points"][number];
export type Guard = Reply<"monitor.ListGuards">["guards"][number];
export type Failure = Reply<"monitor.ListFailures">["failures"][number];
export type Event = Reply<"monitor.ListEvents">["events"][number];

export type ServiceSummary = Reply<"discovery.ListServices">["services"][number];
export type Instance = Reply<"discovery.ListInstances">["instances"][number];
export type ForcedBreaker = Reply<"discovery.ListForcedBreakers">["breakers"][number];

export type Application = Reply<"config.ListApplications">["applications"][number];
export type Origin = Reply<"config.GetConfig">["origins"][string];
export type Watcher = Reply<"config.ListWatchers">["watchers"][number];
export type SourceStatus = Reply<"config.GetStatus">["sources"][number];
export type BrokenFile = Reply<"config.GetStatus">["brokenFiles"][number];
export type Pin = Reply<"config.GetStatus">["pins"][number];
export type DocumentVersion = Reply<"config.ListVersions">["versions"][number];
export type Commit = Reply<"config.ListCommits">["commits"][number];

export type TopicStats = Reply<"queue.Stats">["topics"][number];
export type Job = Reply<"queue.ListDead">["jobs"][number];
