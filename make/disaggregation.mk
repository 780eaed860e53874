# The releases whose request classes judge the bodies of both exchanges.
EXCHANGE_ENGINES := vllm-$(PARITY_VLLM) sglang-$(PARITY_SGLANG)
EXCHANGE_CODE    := $(EXCHANGE_ENGINES:%=.cache/exchanges/%.zip)

.PHONY: test-disaggregation

tools: $(EXCHANGE_CODE) .cache/exchanges/libraries/installed

test-disaggregation: ## Have vLLM's and SGLang's own request classes read what the binary sends to prefill and decode engines
test-disaggregation: $(VENV)/installed $(EXCHANGE_CODE) .cache/exchanges/libraries/installed
	PYTHONPATH="$(CURDIR)/.cache/exchanges/libraries" INFERRAIL_ENGINE_CODE="$(abspath $(EXCHANGE_CODE))" $(VENV)/bin/pytest tests/disaggregation

.cache/exchanges/%.zip: tests/disaggregation/fetch.py | $(VENV)/installed
	$(VENV)/bin/python $< $@

.cache/exchanges/libraries/installed: tests/zmq/requirements.txt | $(VENV)/installed
	$(VENV)/bin/pip install --quiet --no-compile --upgrade --target $(@D) --constraint $< msgspec
	touch $@
