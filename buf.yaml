version: v2
modules:
  - path: proto
  - path: examples/shop/proto
  - path: mesh/cli/tests/browser/proto
lint:
  use: [STANDARD, COMMENTS]
  ignore_only:
    # Five services share their messages.
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/weft/backup]
  ignore: [proto/google]
