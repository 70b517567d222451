export CGO_ENABLED := 0

DATA_DIR ?= data
TOOLS := $(CURDIR)/.tools/bin

.PHONY: build run test race vet lint interop faults bench bench-scale generate

build:
	go build -ldflags '-s -w' -o bin/coracle .

run: build
	bin/coracle serve --data-dir '$(DATA_DIR)' $(FLAGS)

# Many tests wait on timers and sockets, so more of them run at once than there are cores.
test:
	go test -parallel 6 ./...

# The race detector needs cgo. The spoiled samples are many requests, one after another.
race:
	CGO_ENABLED=1 go test -race -parallel 4 -skip SpoiledSamples ./migrations/... ./sqlstore/... ./watchhub/... ./resources/... ./server/...

vet:
	go vet -tags interop,faults ./...

lint:
	scripts/install-tools golangci-lint
	'$(TOOLS)/golangci-lint' run

interop:
	scripts/install-tools kubectl helm kube-controller-manager kube-scheduler
	PATH='$(TOOLS)':"$$PATH" go test -tags interop -count=1 -run Interop ./server/e2e

# These need root, for loop devices and network namespaces.
faults:
	go test -tags faults -count=1 -run Fault ./server/e2e

bench: build
	go run ./scripts/bench $(FLAGS)

bench-scale: build
	go run ./scripts/bench -scale $(FLAGS)

generate:
	go generate ./...
