version: v2
clean: true
inputs:
  - directory: proto
  - proto_file: ../../../../proto/weft/user/v1/user.proto
plugins:
  - local: protoc-gen-es
    out: gen
    opt: [target=ts, import_extension=js]
    include_imports: true
