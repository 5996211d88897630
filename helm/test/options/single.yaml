# Every option of the single mode, away from its default.
fullnameOverride: mesh
image: {repository: example/weft, tag: "1.0", pullPolicy: Always, pullSecrets: [registry]}
settings:
  gateway:
    defaults: {auth: none}
    routes: [{name: orders, match: /shop.Orders/**, to: orders}]
  user: {sign_up: open, expected_names: 20000000}
keys: {existingSecret: own-keys}
persistence: {size: 50Gi, storageClass: fast}
kubernetes: {namespaces: ["*"]}
tls: {gatewaySecret: public, meshSecret: internal}
shutdown: {delaySeconds: 10, deadlineSeconds: 60}
service: {type: LoadBalancer, port: 443, annotations: {example.com/scheme: internal}, externalTrafficPolicy: Local}
networkPolicy: {enabled: false}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
logs: {access: true}
tracing: {endpoint: "https://traces.example.com", sampleRatio: 1}
podSecurityContext: {runAsUser: 1000680000, runAsGroup: null, fsGroup: null}
replicas: 1
