# docs/kubernetes.md explains the modes, the Secrets and how a Service joins.

# single: every role in one pod, with a volume.
# replicated: a Deployment for each role. It needs `database` and `redis`.
mode: single

# The start of every name. By default the release's name, with "-weft" unless that is in it.
fullnameOverride: ""

image:
  # No image is published: build the Dockerfile, and name your copy here.
  repository: weft
  # By default the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Weft's settings (docs/settings.md), except for those that the chart sets from the values below.
# A change to services, gateway.routes, gateway.defaults or gateway.never_route restarts no pod.
# This goes into a ConfigMap, so write a secret as ${NAME}, and set NAME in `env`.
settings:
  gateway:
    defaults:
      # Who may call an exposed service: user, {jwt: ...}, or none for anyone.
      auth: user
  limits:
    # For each port. Keep it well below the memory limit.
    buffered: 128MiB

# Run `weft check` in a hook, so that wrong settings fail an install or an upgrade before a pod has them.
# Turn it off if a Secret that the pods need is made in the same release, and so after the hook.
checkSettings: true

# The Secret with the keys admin, gateway and reader. Without one, NAME-tokens is made once, and never deleted.
tokens:
  existingSecret: ""

# The Secret with the key keys.json. Without one, NAME-keys is made once, and never deleted.
keys:
  existingSecret: ""

# The Secret, and its key, with a postgres:// URL. Without one, state is in SQLite on the volume.
database:
  existingSecret: ""
  key: url

# The Secret, and its key, with a redis:// or rediss:// URL.
redis:
  existingSecret: ""
  key: url

# The single mode's volume. It outlives an uninstall. Size and class count only at the first install.
persistence:
  size: 10Gi
  # By default the cluster's.
  storageClass: ""
  existingClaim: ""

# Services with the label weft.io/service join the registry.
kubernetes:
  enabled: true
  # Where to look: by default in the release's namespace. ["*"] is everywhere, and takes a ClusterRole.
  namespaces: []
  # The namespace that holds a name, such as {orders: shop}. By default the first to use it.
  owners: {}

# Secrets with tls.crt and tls.key. The admin port stays cleartext, because gRPC probes speak no TLS.
tls:
  gatewaySecret: ""
  # It also needs ca.crt, and a certificate for NAME-ROLE.NAMESPACE.svc of the five control roles.
  meshSecret: ""

shutdown:
  # How long a pod serves on after it is told to stop, so that the cluster stops sending it connections.
  delaySeconds: 5
  # When the calls that are left are cut off.
  deadlineSeconds: 25

# The gateway's Service.
service:
  type: ClusterIP
  port: 8080
  annotations: {}
  # With NodePort or LoadBalancer, Local keeps the caller's address, which quotas by origin need.
  externalTrafficPolicy: ""

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Most controllers need one that says that the backend speaks gRPC.
  annotations: {}

# It needs the Gateway API's resources.
grpcRoute:
  enabled: false
  # Such as [{name: public, namespace: gateways}].
  parentRefs: []
  hostnames: []

# Each list holds NetworkPolicy peers, such as {namespaceSelector: {matchLabels: {team: shop}}}.
networkPolicy:
  enabled: true
  # Who reaches the gateway. By default anyone.
  gatewayFrom: []
  # Who reaches the mesh port, besides the release's namespace and kubernetes.namespaces.
  meshFrom: []
  # Who reaches the admin port, with /metrics and the console. By default only `kubectl port-forward`.
  metricsFrom: []

# It needs the Prometheus operator's resources, and scrapes with the reader token.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts of monitoring/alerts.yaml, for the Prometheus operator. It needs `serviceMonitor`.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with monitoring/dashboard.json, which Grafana's sidecar finds by these labels.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

logs:
  # text or json.
  format: text
  # A line on the gateway's standard output for each call.
  access: false

# Traces over OTLP. Set other OTEL_ variables, such as OTEL_EXPORTER_OTLP_HEADERS, in `env`.
tracing:
  # Such as http://collector.monitoring.svc:4318, or port 4317 for grpc. Without one, tracing is off.
  endpoint: ""
  # http/protobuf or grpc.
  protocol: http/protobuf
  # The share of calls that start a trace. A call that comes with a trace keeps its caller's choice.
  sampleRatio: 0.01

# Set the three ids to null where the cluster assigns them, as OpenShift does.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

# In the replicated mode, a role can replace any of the values that follow this one:
#   roles: {gateway: {replicas: 4}, config: {env: [...]}}
# The roles are gateway, discovery, config, user, queue and admin.
roles: {}

# By default 1 in the single mode, and 2 of each role in the replicated mode.
replicas: null

# Scales from `replicas` up. It needs the replicated mode and the cluster's metrics server.
autoscaling:
  enabled: false
  maxReplicas: 6
  # Of the CPU request.
  cpuPercent: 75

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi

# In the replicated mode. The chart adds the selector of each role's pods.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}

# As in a pod's spec.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
