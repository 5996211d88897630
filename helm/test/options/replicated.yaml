# Every option of the replicated mode, away from its default.
mode: replicated
settings:
  config:
    git: {uri: "https://git.example.com/config.git", username: weft, password: "${GIT_TOKEN}"}
  queue: {store: redis}
  user: {sign_up: open}
  services:
    orders: {timeout: 2s, split: {v1: 95, v2: 5}}
  gateway:
    trusted_proxies: [10.0.0.0/8]
    never_route: [billing]
    routes: [{name: orders, match: /shop.Orders/**, to: orders, quotas: [{limit: 5000000, per: 1m}]}]
  tokens: [{name: orders, kind: service, secret: "${ORDERS_TOKEN}"}]
  tls:
    client: {ca: /certs/ca.crt}
tokens: {existingSecret: own-tokens}
keys: {existingSecret: own-keys}
database: {existingSecret: postgres, key: uri}
redis: {existingSecret: redis, key: uri}
kubernetes: {namespaces: [shop, billing], owners: {orders: shop}}
tls: {gatewaySecret: public, meshSecret: internal}
ingress:
  enabled: true
  className: traefik
  host: api.example.com
  tlsSecret: public
  annotations: {example.com/protocol: grpc}
grpcRoute: {enabled: true, parentRefs: [{name: public, namespace: gateways}], hostnames: [api.example.com]}
networkPolicy:
  gatewayFrom: [{ipBlock: {cidr: 10.0.0.0/8}}]
  meshFrom: [{namespaceSelector: {matchLabels: {team: search}}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {team: monitoring}}}]
serviceMonitor: {enabled: true, interval: 15s, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
grafanaDashboard: {enabled: true, labels: {team: platform}}
logs: {format: json, access: true}
tracing: {endpoint: "http://collector.monitoring.svc:4317", protocol: grpc, sampleRatio: 0.25}
replicas: 3
autoscaling: {enabled: true, maxReplicas: 9}
env:
  - &orders {name: ORDERS_TOKEN, valueFrom: {secretKeyRef: {name: applications, key: orders}}}
volumes: [{name: certs, secret: {secretName: authority}}]
volumeMounts: [{name: certs, mountPath: /certs}]
podAnnotations: {example.com/owner: platform}
podLabels: {team: platform}
nodeSelector: {pool: mesh}
tolerations: [{key: mesh, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
priorityClassName: system-cluster-critical
roles:
  gateway:
    replicas: 4
    autoscaling: {maxReplicas: 20, cpuPercent: 60}
    resources: {requests: {cpu: 1}}
    topologySpreadConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
    env: []
  config:
    env: [*orders, {name: GIT_TOKEN, valueFrom: {secretKeyRef: {name: git, key: token}}}]
  admin:
    replicas: 1
    autoscaling: {enabled: false}
