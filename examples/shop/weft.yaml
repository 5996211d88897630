data: ${SHOP_DATA:./weft-data}
listen:
  gateway: 127.0.0.1:${SHOP_GATEWAY_PORT:8080}
  mesh: 127.0.0.1:${SHOP_MESH_PORT:7400}
  admin: 127.0.0.1:${SHOP_ADMIN_PORT:7401}
config:
  directory: ./config
gateway:
  routes:
    # The only route, so BackOfficeService, on the same server, stays inside.
    - name: orders
      match: /shop.v1.OrderService/**
      to: orders
      auth: user
      quotas: [{limit: 50, per: 1s, by: [user]}]
