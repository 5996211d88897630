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
                codec_type: HTTP2  #grpc
                stream_idle_timeout: 0s
                generate_request_id: false  #bare
                always_set_request_id_in_response: true  #guarded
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
                          request_headers_to_remove: [cookie]  #guarded
                          response_headers_to_remove: [set-cookie]  #guarded
                          route:
                            cluster: echo
                            timeout: 0s
                            retry_policy: {retry_on: "unavailable,connect-failure", num_retries: 2}  #guarded
                            rate_limits:  #guarded
                              - actions: [{request_headers: {header_name: x-api-key, descriptor_key: key}}]  #guarded
                http_filters:
                  - name: envoy.filters.http.jwt_authn  #jwt
                    typed_config:  #jwt
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication  #jwt
                      providers:  #jwt
                        bench:  #jwt
                          issuer: "@ISSUER@"  #jwt
                          audiences: ["@AUDIENCE@"]  #jwt
                          local_jwks: {filename: "@SHARED@/jwks.json"}  #jwt
                          # Without this, it would also look for a token in the query.  #jwt
                          from_headers: [{name: authorization, value_prefix: "Bearer "}]  #jwt
                          claim_to_headers: [{header_name: x-weft-user, claim_name: sub}]  #jwt
                          jwt_cache_config: {jwt_cache_size: 10000}  #jwt
                      rules: [{match: {prefix: /}, requires: {provider_name: bench}}]  #jwt
                  - name: envoy.filters.http.local_ratelimit  #guarded
                    typed_config:  #guarded
                      "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit  #guarded
                      stat_prefix: quota  #guarded
                      filter_enabled: {default_value: {numerator: 100}}  #guarded
                      filter_enforced: {default_value: {numerator: 100}}  #guarded
                      token_bucket: {max_tokens: 1000000000, tokens_per_fill: 1000000000, fill_interval: 60s}  #guarded
                      always_consume_default_token_bucket: false  #guarded
                      max_dynamic_descriptors: 200000  #guarded
                      # An entry without a value gives each key a bucket of its own.  #guarded
                      descriptors:  #guarded
                        - entries: [{key: key}]  #guarded
                          token_bucket: {max_tokens: 1000000000, tokens_per_fill: 1000000000, fill_interval: 60s}  #guarded
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
                      suppress_envoy_headers: true
          transport_socket:  #tls
            name: envoy.transport_sockets.tls  #tls
            typed_config:  #tls
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext  #tls
              common_tls_context:  #tls
                alpn_protocols: [h2]  #tls
                tls_certificates: [{certificate_chain: {filename: "@PEM@"}, private_key: {filename: "@PEM@"}}]  #tls

  clusters:
    - name: echo
      connect_timeout: 5s
      circuit_breakers: {thresholds: [{max_requests: 100000, max_pending_requests: 100000}]}
      outlier_detection: {consecutive_5xx: 5}  #guarded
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
            http_protocol_options: {}  #http1
            http2_protocol_options:  #grpc
              max_concurrent_streams: 1024  #grpc
              initial_stream_window_size: 4194304  #grpc
              initial_connection_window_size: 67108864  #grpc
