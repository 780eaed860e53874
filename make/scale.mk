.PHONY: bench-scale bench-gateways

bench-scale: ## Time the router's decisions on up to 512 targets, and weigh its memory
	go test -run '^$$' -bench LargeFleet -benchtime 50000x ./internal/router
	go test -run '^$$' -bench MemoryHeld -benchtime 1x ./internal/router

bench-gateways: ## Compare four gateways' capacity with one's, in virtual time (REPLICAS=256; ONLY=w3 runs one workload)
	go test -v -run '^$$' -bench 'Gateways/$(ONLY)' -benchtime 1x -timeout 0 ./internal/sim/fleetsim -replicas $(or $(REPLICAS),256)
