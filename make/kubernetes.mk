KUBERNETES_PACKAGES := kubernetes-server=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0
KUBERNETES          := .cache/kubernetes
IMAGE               ?= inferrail:devel

.PHONY: image test-kubernetes

image: ## Build the container image IMAGE, stamped with the commit (needs Docker)
	docker build --build-arg VERSION="$$(git describe --tags --always --dirty)" --tag $(IMAGE) .

tools: $(KUBERNETES)/installed

# The run gets a network of its own, which has only a loopback device. Modules cannot be fetched from there.
test-kubernetes: $(VENV)/installed $(KUBERNETES)/installed ## Install the chart on a real control plane, and run its pods (needs Linux)
	go list -deps ./cmd/inferrail >/dev/null
	PATH="$(CURDIR)/$(KUBERNETES)/bin:$$PATH" unshare --map-root-user --net $(VENV)/bin/pytest tests/kubernetes $(KUBERNETES_FLAGS)

# The packages' dependencies are the nodes' programs, which are not run.
$(KUBERNETES)/installed: make/kubernetes.mk
	@command -v micromamba >/dev/null || { echo "install micromamba, which fetches $(KUBERNETES_PACKAGES)" >&2; exit 1; }
	[ "$$(cat $@ 2>/dev/null)" = "$(KUBERNETES_PACKAGES)" ] || \
		micromamba create --quiet --yes --no-deps --prefix "$(CURDIR)/$(@D)" --channel conda-forge $(KUBERNETES_PACKAGES)
	echo "$(KUBERNETES_PACKAGES)" >$@
