.PHONY: bench-limits

bench-limits: ## Keep a tenant at its token limit for five minutes, and compare what the engines computed
	go test -run '^$$' -bench TokensGranted -benchtime 1x ./tests/field
