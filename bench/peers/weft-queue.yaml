data: "@DIR@/data"
listen: {gateway: "127.0.0.1:0", mesh: "127.0.0.1:@PORT@", admin: "127.0.0.1:0"}
shutdown: {delay: 0s}
database: "@STORE@" #postgres
queue: #redis
  store: redis #redis
  redis: "@STORE@" #redis
  durability: relaxed #relaxed
