version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  ignore_only:
    # Five services share their messages.
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/weft/backup]
  ignore: [proto/google]
