export CGO_ENABLED := 0

DATA_DIR ?= data
TOOLS := $(CURDIR)/.tools/bin
# `make vet` does more than the tests' own vetting, which would go through every dependency again.
TEST := go test -vet=off
WITH_POSTGRES := go run ./scripts/postgres/with

.PHONY: build dist run test race race-core vet lint interop faults bench bench-scale bench-fleet generate

build:
	go build -ldflags '-s -w' -o bin/coracle .

dist:
	rm -rf dist
	scripts/dist/build dist amd64 arm64 armv7 armv6 riscv64
	for target in amd64 arm64 armv6 riscv64; do scripts/dist/package dist dist/coracle-linux-$$target || exit; done
	cd dist && LC_ALL=C sh -c 'sha256sum coracle*' >SHA256SUMS

run: build
	bin/coracle serve --data-dir '$(DATA_DIR)' $(FLAGS)

# Many tests wait on timers and sockets, so more of them run at once than there are cores.
test:
	$(TEST) -parallel 6 ./...

# The race detector needs cgo. It leaves out SQLite's translated C, whose memory is not Go's, but must see every package that has generic code:
# the linker keeps any one copy of that. Kubernetes' libraries compile far sooner without inlining.
# Of the tests that move much data, it gets those about concurrency.
RACE := -race -gcflags 'modernc.org/...=-d=checkptr=0 -dwarf=false' -gcflags 'modernc.org/sqlite/lib=-race=false -dwarf=false' -gcflags 'k8s.io/...=-l -dwarf=false'
CONCURRENT := Concurrent|Guarantees|Watch|Socket|AcrossARestart|Foreground|Follow|NothingSlips|Proxied|InMemory|Model|OneRevision|Metrics|Pair|Goroutine
FILLING_SOCKETS := Stalled|DoesNotRead
RACE_TEST := CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(TEST) $(RACE) -parallel 6

race: race-core
	$(RACE_TEST) ./server/cli/... ./server/internal/...
	$(RACE_TEST) -run '$(CONCURRENT)' -skip '$(FILLING_SOCKETS)' ./server/e2e/...

# The parts that need few of Kubernetes' libraries, which take minutes to compile once more.
race-core:
	$(RACE_TEST) ./watchhub/... ./resources/cache ./server/internal/dispatch ./server/internal/limit
	$(RACE_TEST) -run '$(CONCURRENT)' ./sqlstore/...

vet:
	go vet -tags interop,faults ./...

lint:
	scripts/install-tools golangci-lint
	'$(TOOLS)/golangci-lint' run

# The first line installs Debian's packages, such as PostgreSQL and the emulators, if any are missing.
# The last runs one package at a time, since the test of a thousand boards needs the whole machine.
interop:
	scripts/install-packages
	scripts/install-tools kubectl helm kube-controller-manager kube-scheduler
	$(WITH_POSTGRES) $(TEST) -tags interop -count=1 -parallel 6 ./sqlstore/... ./watchhub
	$(WITH_POSTGRES) $(TEST) -count=1 -parallel 6 ./server/e2e/... -postgres
	PATH='$(TOOLS)':"$$PATH" $(WITH_POSTGRES) $(TEST) -tags interop -count=1 -p 1 -parallel 6 -timeout 20m -run Interop ./server/e2e/...

# These need root, for loop devices, network namespaces and cgroups.
faults:
	$(TEST) -tags faults -count=1 -run Fault ./server/cli ./server/e2e/faults

bench: build
	go run ./scripts/bench $(FLAGS)

bench-scale: build
	go run ./scripts/bench -scale $(FLAGS)

bench-fleet: build
	go run ./scripts/bench -fleet $(FLAGS)

generate:
	go generate ./...
