.PHONY: bench-admission

bench-admission: ## Print the tables of docs/admission.md (ONLY=Overload, Flood, Classes or Sockets prints one)
	go test -tags bench -run '^$$' -bench '$(or $(ONLY),.)' -benchtime 1x -timeout 1h ./tests/admission
