# The releases whose request classes judge the bodies of both exchanges.
EXCHANGE_ENGINES := vllm-$(PARITY_VLLM) sglang-$(PARITY_SGLANG)
NIXL_VERSION     := 1.5.1
EXCHANGE_CODE    := $(EXCHANGE_ENGINES:%=.cache/exchanges/%.zip)

.PHONY: test-disaggregation test-split-engines

tools: $(EXCHANGE_CODE) .cache/exchanges/libraries/installed

test-disaggregation: ## Have vLLM's and SGLang's own request classes read what the binary sends to prefill and decode engines
test-disaggregation: $(VENV)/installed $(EXCHANGE_CODE) .cache/exchanges/libraries/installed
	PYTHONPATH="$(CURDIR)/.cache/exchanges/libraries" INFERRAIL_ENGINE_CODE="$(abspath $(EXCHANGE_CODE))" $(VENV)/bin/pytest tests/disaggregation

test-split-engines: ## Split requests over a real vLLM prefill engine and a decode engine on CPU; test-engines does too
test-split-engines: $(VENV)/installed $(VLLM_VENV)/installed .cache/nixl/installed
	INFERRAIL_VLLM_VENV="$(CURDIR)/$(VLLM_VENV)" HF_HOME="$(CURDIR)/.cache/huggingface" $(VENV)/bin/pytest tests/engines/test_split.py

test-engines: .cache/nixl/installed

# The backend has to match the CUDA that torch was built for, though it uses no GPU.
.cache/nixl/installed: | $(VLLM_VENV)/installed
	$(VLLM_VENV)/bin/pip install --quiet --no-compile --no-deps --upgrade --target $(@D) nixl==$(NIXL_VERSION) nixl-cu13==$(NIXL_VERSION)
	touch $@

.cache/exchanges/%.zip: tests/disaggregation/fetch.py | $(VENV)/installed
	$(VENV)/bin/python $< $@

.cache/exchanges/libraries/installed: tests/zmq/requirements.txt | $(VENV)/installed
	$(VENV)/bin/pip install --quiet --no-compile --upgrade --target $(@D) --constraint $< msgspec
	touch $@
