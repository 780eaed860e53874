RIVAL_PACKAGES := vllm-router==0.1.17 smg==1.13.0 aiperf==0.13.0
RIVAL_VENVS    := .cache/vllm-router .cache/smg .cache/aiperf
NGINX          := .cache/nginx/usr/sbin/nginx
# Besides these there is Soak, which takes half an hour.
PARTS          ?= Chat|Turn|Chunk|Telemetry|Latency|Memory|Goodput|Agreement

.PHONY: rivals lock-rivals

rivals: ## Measure the gateway beside nginx, vllm-router and smg, and rebuild bench/rivals (needs Debian, TOKENIZER and TRACES; PARTS=Chat runs one part)
rivals: $(RIVAL_VENVS:%=%/installed) $(NGINX)
	go test -tags bench -run '^$$' -bench '$(PARTS)' -benchtime 1x -timeout 0 ./tests/rivals \
		-tokenizer "$(abspath $(TOKENIZER))" -traces "$(abspath $(TRACES))" $(RIVALS_FLAGS)

lock-rivals: $(UV) ## Pin the requirements of RIVAL_PACKAGES anew
	set -e; for package in $(RIVAL_PACKAGES); do \
		echo $$package | $(UV) pip compile --quiet --no-annotate --python-version 3.11 --custom-compile-command 'make lock-rivals' - \
			-o tests/rivals/requirements/$${package%%=*}.txt; \
	done

$(RIVAL_VENVS:%=%/installed): .cache/%/installed: tests/rivals/requirements/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

# Debian's package is only unpacked. Installing it would start a service on port 80.
$(NGINX):
	@command -v apt-get >/dev/null || { echo "there is no apt-get: link an nginx to $@" >&2; exit 1; }
	mkdir -p .cache/nginx
	cd .cache/nginx && { apt-get download nginx || { apt-get update && apt-get download nginx; }; }
	cd .cache/nginx && dpkg-deb --extract nginx_*.deb . && rm nginx_*.deb
	$@ -v
