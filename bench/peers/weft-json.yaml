data: "@DIR@/data"
listen: {gateway: "127.0.0.1:@PORT@", mesh: "127.0.0.1:0", admin: "127.0.0.1:0"}
shutdown: {delay: 0s}
gateway:
  workers: 1
  routes:
    - name: bench
      match: /bench.Echo/**
      addresses: ["127.0.0.1:@BACKEND@"]
      descriptors: "@DIR@/order.binpb"
