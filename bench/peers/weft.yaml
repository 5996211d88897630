data: "@SHARED@/data"
listen: {gateway: "127.0.0.1:@PORT@", mesh: "127.0.0.1:0", admin: "127.0.0.1:0"}
tls: {gateway: {cert: "@PEM@", key: "@PEM@"}}  #tls
shutdown: {delay: 0s}
gateway:
  workers: @WORKERS@
  access_log: "@DIR@/access.log"  #logged
  # weft-route.yaml follows, once for each route.
  routes:
