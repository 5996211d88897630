    - name: @NAME@
      match: /bench.@SERVICE@/**
      addresses: ["127.0.0.1:@BACKEND@"]  #grpc
      addresses: ["http://127.0.0.1:@BACKEND@"]  #http1
      drop_headers: [cookie, set-cookie]  #guarded
      quotas: [{limit: 1000000000, per: 60s, by: [{header: x-api-key}]}]  #guarded
      breaker: {}  #guarded
      retry: {attempts: 3, codes: [unavailable]}  #guarded
      auth: user  #user
      auth: {jwt: {issuer: "@ISSUER@", audience: "@AUDIENCE@", jwks: "@SHARED@/jwks.json", algorithms: [RS256]}}  #jwt
