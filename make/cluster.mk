VALKEY_VERSION := 9.1.0
VALKEY_PINNED  := .cache/valkey-$(VALKEY_VERSION)/bin/valkey-server
# The pinned release where micromamba can fetch it, and otherwise a server on the PATH. VALKEY=path names another.
VALKEY ?= $(if $(shell command -v micromamba),$(VALKEY_PINNED),$(or $(shell command -v valkey-server || command -v redis-server),$(VALKEY_PINNED)))

.PHONY: test-cluster bench-cluster
tools: $(VALKEY)

test-cluster: $(VALKEY) ## Run several gateways that share state through a real Valkey server
	INFERRAIL_VALKEY="$(abspath $(VALKEY))" go test -tags outside -count 1 -parallel 6 ./tests/cluster $(CLUSTER_FLAGS)

bench-cluster: $(VALKEY) ## Measure how soon one gateway knows what another did, and how long a warm start takes
	INFERRAIL_VALKEY="$(abspath $(VALKEY))" go test -tags outside -run '^$$' -bench . -benchtime 300x ./tests/cluster
	go test -run '^$$' -bench . -benchtime 3x ./internal/feed/cluster

$(VALKEY_PINNED):
	@command -v micromamba >/dev/null || { echo "put valkey-server, redis-server or micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.cache/valkey-$(VALKEY_VERSION)" --channel conda-forge valkey-server=$(VALKEY_VERSION)
