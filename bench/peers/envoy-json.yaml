stats_config:
  stats_matcher: {reject_all: true}

static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: @PORT@}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: gateway
                stream_idle_timeout: 0s
                generate_request_id: false
                http2_protocol_options:
                  max_concurrent_streams: 1024
                  initial_stream_window_size: 4194304
                  initial_connection_window_size: 67108864
                route_config:
                  virtual_hosts:
                    - name: bench
                      domains: ["*"]
                      routes:
                        - match: {prefix: /bench.Echo/}
                          route:
                            cluster: echo
                            timeout: 0s
                http_filters:
                  - name: envoy.filters.http.grpc_web  #web
                    typed_config:  #web
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_web.v3.GrpcWeb  #web
                  - name: envoy.filters.http.grpc_json_transcoder  #json
                    typed_config:  #json
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder  #json
                      proto_descriptor: "@DIR@/order.binpb"  #json
                      services: [bench.Echo]  #json
                      auto_mapping: true  #json
                      # The path does not change, so the route need not be matched again.  #json
                      match_incoming_request_route: true  #json
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
                      suppress_envoy_headers: true

  clusters:
    - name: echo
      connect_timeout: 5s
      load_assignment:
        cluster_name: echo
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: @BACKEND@}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              max_concurrent_streams: 1024
              initial_stream_window_size: 4194304
              initial_connection_window_size: 67108864
