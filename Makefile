# build, demo, test and collector need only Go. docs/development.md says what the others need.

# The Collector builder uses these settings too, so every target shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X main.version=$(VERSION)
TOOLS := $(CURDIR)/.build/tools
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod e2e/go.mod bench/go.mod))

.PHONY: build collector demo test e2e lint generate bench dist clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/runstitch

collector: $(TOOLS)/builder
	$(TOOLS)/builder --config builder-config.yaml
	mkdir -p bin && mv .build/collector/otelcol-runstitch bin/

demo: build
	bin/runstitch demo

test:
	go test ./...

# One test: make e2e E2EFLAGS='-run TestCrash -v'
e2e: build collector $(TOOLS)/jaeger node_modules
	cd e2e && PATH="$(TOOLS):$$PATH" go test -count=1 -timeout=20m -parallel=3 . $(E2EFLAGS)

lint: $(TOOLS)/golangci-lint node_modules
	status=0; for module in $(MODULES); do (cd $$module && go vet ./... && $(TOOLS)/golangci-lint run) || status=1; done; exit $$status
	npm run --silent check

generate: $(TOOLS)/mdatagen
	PATH="$(TOOLS):$$PATH" go generate ./...

# One benchmark: make bench BENCHFLAGS='-run proxy -count 1'
bench: build .build/peer/otelcol-peer
	cd bench && go run . $(BENCHFLAGS)

.build/peer/otelcol-peer: bench/peer.yaml $(TOOLS)/builder
	$(TOOLS)/builder --config $<

dist:
	tools/dist.sh '$(VERSION)' '$(LDFLAGS)'

clean:
	rm -rf bin dist .build node_modules

node_modules: package.json package-lock.json
	npm ci
	touch $@

# Each tool is pinned by the module under tools/ that builds it.
$(TOOLS)/builder $(TOOLS)/mdatagen: tools/collector/go.mod
$(TOOLS)/golangci-lint: tools/lint/go.mod
$(TOOLS)/jaeger: tools/jaeger/go.mod
$(addprefix $(TOOLS)/,builder mdatagen golangci-lint jaeger):
	go build -C $(<D) -o $(TOOLS)/ tool
	touch $@
