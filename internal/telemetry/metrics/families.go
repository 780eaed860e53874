package metrics

import "github.com/prometheus/client_golang/prometheus"

// family is a counter or a gauge.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// families holds every counter and gauge. Their names and labels are public.
type families struct {
	outcomes, decisions, retries, disconnects, refusals, guards, steered family
	tokenized, promptTokens, predictedTokens, checkedTokens, errorTokens family

	policy, policyPercent, modelReplicas, modelBacklog         family
	cacheLookups, tokenizerInUse, demoted, checks, disagreeing family

	healthy, ejected, cordoned, ejections, scrapes              family
	inFlight, inFlightTokens, queuedPrefill, queued, backlog    family
	running, waiting, kvUsage, queries, hits, reportAge         family
	blocks, capacity, indexEntries, indexBytes, resets, mode    family
	batches, gaps, replays, restarts, faults, skipped, orphaned family

	splits, generation, reloads family
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func newFamilies() families {
	return families{
		outcomes:    counter("inferrail_requests_total", "Inference requests, by how they ended.", "model", "replica", "status"),
		decisions:   counter("inferrail_routing_decisions_total", "Attempts that a policy sent to a replica.", "model", "policy", "replica"),
		retries:     counter("inferrail_upstream_retries_total", "Attempts after a request's first.", "model"),
		disconnects: counter("inferrail_client_disconnects_total", "Requests whose client left before the end.", "model"),
		refusals:    counter("inferrail_request_errors_total", "Requests that got an error of the gateway's own.", "model", "reason"),
		guards:      counter("inferrail_routing_guards_total", "Decisions in which a load guard acted.", "model", "guard"),
		steered:     counter("inferrail_routing_steered_total", "Decisions not made by the policy's usual rule.", "model", "reason"),
		splits:      counter("inferrail_split_attempts_total", "Attempts on a model with prefill or decode replicas, by what became of the split.", "model", "result"),

		tokenized:       counter("inferrail_tokenized_requests_total", "Prompts, by whether they were tokenized or why not.", "model", "result"),
		promptTokens:    counter("inferrail_prompt_tokens_total", "Prompt tokens, at each decision.", "model"),
		predictedTokens: counter("inferrail_predicted_cached_tokens_total", "Prompt tokens that the chosen replica was expected to hold.", "model"),
		checkedTokens:   counter("inferrail_prediction_checked_tokens_total", "Prompt tokens of the answers that said how many were cached.", "model"),
		errorTokens:     counter("inferrail_prediction_error_tokens_total", "Tokens by which predictions missed those answers.", "model", "direction"),

		policy:         gauge("inferrail_model_policy", "1 for each policy that routes a model.", "model", "policy"),
		policyPercent:  gauge("inferrail_model_policy_percent", "A policy's part of a model's traffic, out of 100.", "model", "policy"),
		modelReplicas:  gauge("inferrail_model_replicas", "A model's replicas that are healthy, and neither ejected nor cordoned.", "model"),
		modelBacklog:   gauge("inferrail_model_backlog_seconds", "Queued work on all of a model's replicas: a signal for autoscalers.", "model"),
		cacheLookups:   counter("inferrail_tokenize_cache_lookups_total", "Pieces of prompts looked up in the tokenizer's cache.", "model", "result"),
		tokenizerInUse: gauge("inferrail_tokenizer_in_use", "1 if the model has a tokenizer that the self-check has not set aside for anything.", "model"),
		demoted:        gauge("inferrail_tokenizer_demoted_kinds", "Kinds of request that the self-check has put on content keys.", "model"),
		checks:         counter("inferrail_tokenizer_checks_total", "Answers whose prompt length was compared with the tokenizer's.", "model"),
		disagreeing:    counter("inferrail_tokenizer_disagreements_total", "Compared answers that gave another length.", "model"),

		healthy:        gauge("inferrail_replica_healthy", "1 if the replica passes its probes.", "replica"),
		ejected:        gauge("inferrail_replica_ejected", "1 while the replica is ejected.", "replica"),
		cordoned:       gauge("inferrail_replica_cordoned", "1 while the replica is cordoned.", "replica"),
		ejections:      counter("inferrail_ejections_total", "Times that the replica was ejected for failing or stalling.", "replica"),
		scrapes:        counter("inferrail_load_scrapes_total", "Readings of the engine's metrics.", "replica", "result"),
		inFlight:       gauge("inferrail_replica_in_flight_requests", "Requests that hold a lease on the replica.", "replica"),
		inFlightTokens: gauge("inferrail_replica_in_flight_tokens", "The distinct prompt tokens of those requests.", "replica"),
		queuedPrefill:  gauge("inferrail_replica_queued_prefill_seconds", "Prefill sent to the replica and not yet done, at the cost model's prices.", "replica"),
		queued:         gauge("inferrail_replica_queued_requests", "Requests that wait in the router for the replica.", "replica"),
		backlog:        gauge("inferrail_replica_backlog_seconds", "Prefill on the replica and waiting for it, at its observed speed.", "replica"),

		running:   gauge("inferrail_replica_engine_running_requests", "Requests that the engine says it runs.", "replica"),
		waiting:   gauge("inferrail_replica_engine_waiting_requests", "Requests in the engine's own queue.", "replica"),
		kvUsage:   gauge("inferrail_replica_engine_kv_usage_ratio", "The share of KV memory that live requests hold.", "replica"),
		queries:   counter("inferrail_replica_engine_prefix_cache_queries_total", "Tokens that the engine looked up in its cache.", "replica"),
		hits:      counter("inferrail_replica_engine_prefix_cache_hits_total", "Tokens that the engine found in its cache.", "replica"),
		reportAge: gauge("inferrail_replica_engine_report_age_seconds", "The age of the engine's last report.", "replica"),

		blocks:       gauge("inferrail_replica_index_blocks", "Blocks that the index takes the replica to hold in GPU memory.", "replica"),
		capacity:     gauge("inferrail_replica_index_capacity_blocks", "Blocks that the index takes the replica to have room for.", "replica"),
		indexEntries: gauge("inferrail_index_entries", "Blocks in the indexes, over all replicas."),
		indexBytes:   gauge("inferrail_index_bytes", "The estimated memory of the indexes."),
		resets:       counter("inferrail_index_resets_total", "Times that the replica was found restarted, or its cache emptied.", "replica"),
		mode:         gauge("inferrail_index_mode", "1 for the index that a target's predictions rest on.", "replica", "rank", "mode"),

		batches:  counter("inferrail_kv_event_batches_total", "Batches of KV events.", "replica", "rank"),
		gaps:     counter("inferrail_kv_event_gaps_total", "Breaks in the numbering of batches.", "replica", "rank"),
		replays:  counter("inferrail_kv_event_replays_total", "Replays of missed batches.", "replica", "rank"),
		restarts: counter("inferrail_kv_event_restarts_total", "Times that the stream started over.", "replica", "rank"),
		faults:   counter("inferrail_kv_event_faults_total", "Frames that were corrupt or too large.", "replica", "rank"),
		skipped:  counter("inferrail_kv_event_skipped_total", "Events of an unknown type or shape.", "replica", "rank"),
		orphaned: counter("inferrail_kv_event_orphans_total", "Stores that continued an unknown block.", "replica", "rank"),

		generation: gauge("inferrail_config_generation", "The number of the config in effect, from 1."),
		reloads:    counter("inferrail_config_reloads_total", "Attempts to change the config.", "result"),
	}
}

// histogram returns one series. It is in no vector, so it is gone as soon as we let go of it. Labels are names and
// values in turn.
func histogram(name, help string, buckets []float64, labels ...string) prometheus.Histogram {
	fixed := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		fixed[labels[i]] = Label(labels[i+1])
	}
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets, ConstLabels: fixed})
}

func ttftBuckets() []float64 {
	return []float64{.005, .01, .025, .05, .075, .1, .15, .25, .5, .75, 1, 1.5, 2.5, 5, 10, 20, 40, 80, 160}
}

func durationBuckets() []float64 {
	return []float64{.025, .1, .25, .5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1280}
}

func gapBuckets() []float64 {
	return []float64{.0025, .005, .01, .015, .02, .025, .035, .05, .075, .1, .15, .25, .5, 1, 2.5, 10}
}

// waitBuckets starts at 0, which counts the attempts that did not wait at all.
func waitBuckets() []float64 {
	return []float64{0, .001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 120}
}

func workBuckets() []float64 {
	return []float64{5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, .001, .0025, .005, .01, .025, .05, .1, .25, 1}
}
