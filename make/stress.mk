SCALE ?= 1

.PHONY: stress stress-binary stress-sdk stress-index

# Every part runs, though an earlier one has missed a bound.
stress: ## Put the binary under faults and heavy loads (needs Linux; SCALE=0.1 offers a tenth, ONLY=HangUps runs one item)
	@$(MAKE) --no-print-directory --keep-going --jobs 1 stress-binary $(if $(ONLY),,stress-sdk stress-index $(if $(wildcard $(CORPUS)),test-corpus))
	$(if $(ONLY)$(wildcard $(CORPUS)),,@echo "NOT RUN: the comparison of token ids, since there is no corpus at $(CORPUS)")

stress-binary:
	go test -tags bench -run '^$$' -bench '$(or $(ONLY),.)' -benchtime 1x -timeout 30m ./tests/stress -scale $(SCALE)

stress-sdk: $(VENV)/installed
	SCALE=$(SCALE) $(VENV)/bin/pytest --quiet tests/stress

stress-index:
	go test -count 1 -v -run 'TheIndexEqualsEachCacheAfterAStorm' ./tests/events
	go test -run '^$$' -bench 'Decision|LargeFleet/targets=256$$' -benchtime 20000x ./internal/router
	go test -run '^$$' -bench 'MemoryHeld/prompt=8000,targets=64$$' -benchtime 1x ./internal/router
