version: v2
modules:
  - path: proto
  - path: examples/shop/proto
  - path: mesh/cli/tests/browser/proto
lint:
  use: [STANDARD, COMMENTS]
  ignore: [proto/google]
