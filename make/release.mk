DIST        ?= dist
PLATFORMS   ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
GOVULNCHECK_VERSION := v1.11.0
GOVULNCHECK := .cache/bin/govulncheck-$(GOVULNCHECK_VERSION)
ACTIONLINT_VERSION := 1.7.12
ACTIONLINT  := .cache/actionlint-$(ACTIONLINT_VERSION)/bin

.PHONY: check release test-release audit vuln tidy-check lint-workflows stack-down

release: ## Build archives for PLATFORMS, .deb files and their checksums in dist/ (VERSION=v1.2.0 overrides the tag)
	deploy/release.sh "$(DIST)" $(PLATFORMS)

test-release: release $(VENV)/installed ## Install the archive, the .deb and a clone in scratch folders, and run each (needs dpkg and systemd's tools)
	INFERRAIL_DIST="$(abspath $(DIST))" $(VENV)/bin/pytest tests/release

check: ## Run all that a change has to pass
	.ci/run
	$(MAKE) race

audit: tidy-check vuln ## Run tidy-check and vuln

tidy-check: ## Fail if go.mod or go.sum has a module too many or too few
	go mod tidy -diff

vuln: $(GOVULNCHECK) ## Fail if the code calls anything with a known vulnerability (needs the Go vulnerability database, or a copy in VULNDB)
	$(GOVULNCHECK) $(if $(VULNDB),-db "$(VULNDB)") ./...

lint-workflows: $(ACTIONLINT)/actionlint ## Check the GitHub workflows and the release scripts (needs micromamba)
	PATH="$(CURDIR)/$(ACTIONLINT):$$PATH" actionlint
	$(ACTIONLINT)/shellcheck deploy/release.sh deploy/debian/postinst deploy/debian/prerm

stack-down: ## Stop what `make stack` started
	docker compose --project-name inferrail down

$(GOVULNCHECK):
	CGO_ENABLED=0 GOBIN="$(CURDIR)/$(@D)" go install golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION)
	mv $(@D)/govulncheck $@

$(ACTIONLINT)/actionlint:
	micromamba create --quiet --yes --prefix "$(abspath $(ACTIONLINT)/..)" --channel conda-forge actionlint=$(ACTIONLINT_VERSION) shellcheck
