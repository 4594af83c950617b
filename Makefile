# `make run`, `make build` and `make test` need only Go. The other targets install what they use
# into .tools/; test/internal/peers/install.sh says with what.

# RACE=1 runs the Go tests under the race detector, which needs a C compiler.
RACE ?=
# ARGS goes to `tarn dev`, to `go test`, to the benchmark or to chaos: make compat ARGS='-run Kcat -v'
ARGS ?=
# SEEDS is how many runs `make chaos-soak` and `make simulate` make.
SEEDS ?= 30
# `make fuzz` runs the fuzz tests that match FUZZ for FUZZTIME each, FUZZJOBS at a time.
FUZZ ?= .
FUZZTIME ?= 10m
FUZZJOBS ?= 1
# VERSION names the archives of `make dist`, which builds one for each of PLATFORMS.
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

export CGO_ENABLED := 0
# The property tests' seed. With 0 each run has a new one: make test RAPID_SEED=0
export RAPID_SEED ?= 1

# `make lint` has all of go vet's checks.
GO_TEST := $(if $(RACE),CGO_ENABLED=1 go test -race,go test) -vet=off
# The tag gives franz-go mutexes that let virtual time pass.
SIMULATE := go run -tags synctests ./test/chaos --simulate
INSTALL := test/internal/peers/install.sh
# Packages with tests that need a real peer.
COMPAT_PACKAGES = $(shell grep -rl --include='*_test.go' '^//go:build compat' ./* | xargs -n1 dirname | sort -u)
COMPAT_PEERS := apicurio avro serializers kcat kafka minio python node lakehouse promtool fake-gcs azurite postgres debezium
SHELL_SCRIPTS = .ci/run $(shell find test -name '*.sh')

.PHONY: build run test lint compat apps franz-go differential disk-test plugin-flood bench chaos chaos-soak simulate simulate-cluster planted-bugs up create-topic demo destroy lakehouse-demo cdc-demo spark trino outside-catalog help

build: ## Build bin/tarn
	go build -o bin/tarn ./cmd/tarn

run: build ## Start a broker on localhost:9092, with its data in ./tarn-data
	bin/tarn dev $(ARGS)

test: ## Run the tests that need only Go
	$(GO_TEST) -timeout 20m ./... $(ARGS)

# The linter's cache names files by their full paths, so checkouts must not share one.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Check the Go code, the order of imports and the scripts
	@$(INSTALL) golangci-lint ruff shellcheck
	.tools/golangci-lint/bin/golangci-lint run --allow-parallel-runners ./...
	go test -count=1 ./test/layout
	.tools/ruff/bin/ruff check --no-cache --config test/internal/peers/ruff.toml test
	.tools/ruff/bin/ruff format --check --no-cache --config test/internal/peers/ruff.toml test
	.tools/shellcheck/bin/shellcheck $(SHELL_SCRIPTS)

compat: build ## Test against real Kafka clients, Kafka's tools, MinIO and emulators of other stores
	@$(INSTALL) $(COMPAT_PEERS)
	TARN_BINARY=$(CURDIR)/bin/tarn $(GO_TEST) -tags compat -count=1 -timeout 15m $(COMPAT_PACKAGES) $(ARGS)

.PHONY: peers
peers: ## Install what `make compat` and `make console` use
	@$(INSTALL) $(COMPAT_PEERS) playwright

apps: build ## Run Streams, Connect, MirrorMaker, Burrow and franz-go's tests on three brokers
	@$(INSTALL) kafka apps burrow openid python
	TARN_BINARY=$(CURDIR)/bin/tarn go test -tags apps -count=1 -timeout 3h -v ./test/apps $(ARGS)

franz-go: build ## Run only franz-go's own tests, in each mode, and check which of them skip
	TARN_BINARY=$(CURDIR)/bin/tarn go test -tags apps -count=1 -timeout 1h -v -run FranzGo ./test/apps $(ARGS)

differential: ## Compare Tarn's replies with Apache Kafka's: make differential ARGS='-seed 7 -seeds 3'
	@$(INSTALL) kafka tiering
	$(GO_TEST) -tags differential -count=1 -timeout 60m -v ./test/differential $(ARGS)

spark: build ## Query and change tables with Spark
	@$(INSTALL) minio spark lakehouse kafka postgres debezium
	TARN_BINARY=$(CURDIR)/bin/tarn $(GO_TEST) -tags compat,lake -count=1 -timeout 30m -run Spark ./test/compat $(ARGS)

trino: build ## Query the table of a database with Trino
	@$(INSTALL) minio trino lakehouse kafka postgres debezium
	TARN_BINARY=$(CURDIR)/bin/tarn $(GO_TEST) -tags compat,lake -count=1 -timeout 30m -run Trino ./test/compat $(ARGS)

outside-catalog: build ## Keep tables in Apache Iceberg's own REST catalog server
	@$(INSTALL) minio lakehouse iceberg
	TARN_BINARY=$(CURDIR)/bin/tarn $(GO_TEST) -tags compat,lake -count=1 -timeout 30m -run IcebergsOwn ./test/compat $(ARGS)

.PHONY: console
console: ## Walk through the console in headless Chromium, and leave screenshots in bin/console
	@$(INSTALL) playwright
	$(GO_TEST) -tags browser -count=1 ./test/console $(ARGS)

.PHONY: upgrade-test
upgrade-test: build ## Roll a cluster under load from each release to this build, and back (needs git's history)
	@test/upgrade/build.sh
	TARN_BINARY=$(CURDIR)/bin/tarn $(GO_TEST) -tags upgrade -count=1 -timeout 30m ./test/upgrade $(ARGS)

disk-test: build ## Fill really small file systems, with and without quotas (needs root)
	TARN_BINARY=$(CURDIR)/bin/tarn $(GO_TEST) -tags disk -count=1 -parallel 3 ./test/disk $(ARGS)

plugin-flood: build ## Flood a small file system under Tarn and under Strimzi's quota plugin (needs root)
	@$(INSTALL) kafka strimzi
	TARN_BINARY=$(CURDIR)/bin/tarn go test -tags disk,plugin -count=1 -v -run Plugin ./test/disk

bench: build ## Measure Tarn beside Apache Kafka
	@$(INSTALL) kafka apps minio python lakehouse
	TARN_BINARY=$(CURDIR)/bin/tarn go run ./test/bench $(ARGS)

simulate: simulate-cluster ## Simulate the cluster, then the compaction planner through seven days and a table through 1,000 commits
	go test -count=1 -v -run 'Trickle|FullLoad' ./compaction/planner -week
	go test -count=1 -v -run LevelsOff ./compaction/lake/table -long

simulate-cluster: ## Put a whole cluster through SEEDS seeds of ten minutes of faults, on virtual time
	$(SIMULATE) --seeds $(SEEDS) $(ARGS)

planted-bugs: ## Show that the simulated cluster catches each of five planted bugs
	go run ./test/chaos/planted $(ARGS)

.PHONY: fuzz
fuzz: ## Run every fuzz test: make fuzz FUZZTIME=30s FUZZJOBS=2 FUZZ=storage
	@FUZZ='$(FUZZ)' FUZZTIME=$(FUZZTIME) FUZZJOBS=$(FUZZJOBS) test/fuzz.sh

chaos: ## Check the guarantees on a real cluster under injected faults
	@$(if $(findstring minio,$(ARGS)),$(INSTALL) minio)
	@$(if $(findstring gcs,$(ARGS)),$(INSTALL) fake-gcs)
	@$(if $(findstring azure,$(ARGS)),$(INSTALL) azurite)
	@$(if $(findstring librdkafka,$(ARGS)),$(INSTALL) python)
	@$(if $(findstring java,$(ARGS)),$(INSTALL) kafka)
	go run ./test/chaos $(ARGS)

chaos-soak: ## Do so for SEEDS seeds of two minutes, two at a time, and sum up
	@$(MAKE) --no-print-directory chaos ARGS='--seeds $(SEEDS) --parallel 2 --duration 2m $(ARGS)'

up: build ## Start MinIO and three brokers on loopback, with their data in ./.demo
	@$(INSTALL) minio
	@test/demo/cluster.sh up

create-topic: ## Create the diskless topic "demo" on those brokers
	@test/demo/cluster.sh create-topic

demo: ## Produce to that topic from three zones, consume it and compare
	@test/demo/cluster.sh demo

destroy: ## Stop what `make up` started, and delete its data
	@test/demo/cluster.sh destroy

lakehouse-demo: build ## Produce JSON to a cluster on MinIO, query its table with DuckDB, and stop it all
	@$(INSTALL) minio lakehouse
	@test/demo/cluster.sh lakehouse

cdc-demo: build ## Have a table follow PostgreSQL through Debezium while brokers are killed, and compare the two
	@$(INSTALL) minio lakehouse kafka postgres debezium
	TARN_BINARY=$(CURDIR)/bin/tarn go test -tags compat -count=1 -v -run DebeziumFollows ./test/compat

.PHONY: dist dist-test fixture

dist: ## Build static archives, and their checksums, in ./.dist
	@test/release/dist.sh $(VERSION) $(PLATFORMS)

dist-test: dist ## Run the README's quick start from this machine's archive, and after `go install` in a clone
	@$(INSTALL) lakehouse
	go test -tags compat,dist -count=1 -timeout 30m -run Shipped ./test/release

fixture: build ## Keep a data directory and a bucket of this VERSION, which later ones must open
	@$(INSTALL) minio lakehouse
	TARN_BINARY=$(CURDIR)/bin/tarn go test -tags compat -count=1 -run ThisBuildStores ./test/release -keep $(VERSION)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
