apiVersion: v2
name: weft
description: A gRPC service mesh in one binary, with a registry, a gateway, config, users and a delay queue
type: application
version: 0.1.0
appVersion: 0.1.0
# For native gRPC probes.
kubeVersion: ">=1.27.0-0"
keywords: [grpc, gateway, service-discovery, config]
