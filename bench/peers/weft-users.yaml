data: "@DIR@/data"
listen: {gateway: "127.0.0.1:@GATEWAY@", mesh: "127.0.0.1:@MESH@", admin: "127.0.0.1:@ADMIN@"}
shutdown: {delay: 0s}
user:
  quotas:
    name_checks: {limit: 1000000000, per: 60s}
gateway:  #echo
  routes: [{name: bench, match: /bench.Echo/**, addresses: ["127.0.0.1:@BACKEND@"]}]  #echo
