# Generates each language's clients from Weft's contracts and the shop's own, and builds the programs.

WEFT_BIN ?= weft
# Any protoc will do. This one comes with Python's gRPC tools, so there is nothing more to install.
PROTOC = python/.venv/bin/python -m grpc_tools.protoc -I contracts -I proto
# google/api is left out: it comes from each language's own library.
PROTOS = $(wildcard proto/shop/v1/*.proto) contracts/weft/*/v1/*.proto

.PHONY: all lint clean always
.DELETE_ON_ERROR:

all: python/gen/built go/bin/built java/target/built node/dist/built

# javac and tsc have checked their part in building it.
lint: all
	cd go && go vet ./cmd/... && ! gofmt -l cmd | grep .
	cd python && .venv/bin/ruff check && .venv/bin/ruff format --check && .venv/bin/mypy
	cd node && npm run --silent lint

clean:
	rm -rf contracts* */gen go/bin python/.venv java/target node/dist node/node_modules

# The sums are rewritten, and so the clients made again, only when a contract has changed.
contracts.sums: always
	@rm -rf contracts && "$(WEFT_BIN)" protos contracts >/dev/null
	@cksum $(PROTOS) | cmp -s - $@ || cksum $(PROTOS) >$@

# Python

python/.venv/installed: python/requirements.txt
	python3 -m venv --clear python/.venv
	python/.venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

python/gen/built: contracts.sums python/.venv/installed
	rm -rf python/gen && mkdir python/gen
	PATH="python/.venv/bin:$$PATH" $(PROTOC) --python_out=python/gen --grpc_python_out=python/gen \
	  --mypy_out=quiet:python/gen --mypy_grpc_out=quiet:python/gen $(PROTOS)
	@touch $@

# Go

go/gen/built: contracts.sums go/go.mod python/.venv/installed
	rm -rf go/gen && mkdir -p go/gen/weft && printf 'module weft\ngo 1.26.0\n' >go/gen/weft/go.mod
	go -C go build -o bin/ tool
	PATH="go/bin:$$PATH" $(PROTOC) --go_out=paths=source_relative:go/gen \
	  --go-grpc_out=paths=source_relative:go/gen $(PROTOS)
	@touch $@

go/bin/built: go/gen/built $(wildcard go/cmd/*/*.go)
	go -C go build -o bin/ ./cmd/...
	@touch $@

# Java, where Maven runs protoc

java/target/built: contracts.sums java/pom.xml $(wildcard java/src/main/java/shop/*.java)
	rm -rf java/target
	mvn --batch-mode --quiet --file java/pom.xml compile
	@touch $@

# Node

node/node_modules/installed: node/package-lock.json
	cd node && npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

node/gen/built: contracts.sums node/node_modules/installed python/.venv/installed
	rm -rf node/gen && mkdir node/gen
	PATH="node/node_modules/.bin:$$PATH" $(PROTOC) --ts_proto_out=node/gen \
	  --ts_proto_opt=outputServices=grpc-js,esModuleInterop=true,importSuffix=.js $(PROTOS)
	@touch $@

node/dist/built: node/gen/built node/tsconfig.json $(wildcard node/src/*.ts)
	cd node && npm run --silent build
	@touch $@
