version: v2
clean: true
inputs:
  - directory: proto
  - directory: ../../../../proto
    paths:
      - ../../../../proto/weft/admin
      - ../../../../proto/weft/config
      - ../../../../proto/weft/discovery
      - ../../../../proto/weft/queue
      - ../../../../proto/weft/user/v1/user.proto
plugins:
  - local: protoc-gen-es
    out: gen
    opt: [target=ts, import_extension=js, json_types=true]
    include_imports: true
