apiVersion: v2
name: inferrail
description: A KV-cache-aware router for vLLM and SGLang
version: 0.1.0
# The default tag of the image, as `make image` gives it.
appVersion: devel
kubeVersion: ">=1.25.0-0"
