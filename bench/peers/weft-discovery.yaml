data: "@DIR@/data"
listen: {gateway: "127.0.0.1:0", mesh: "127.0.0.1:@PORT@", admin: "127.0.0.1:0"}
shutdown: {delay: 0s}
