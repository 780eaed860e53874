package config

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/policy"
)

// Default returns the values that apply where nothing is set. It lists no replica.
func Default() *Config {
	return &Config{
		Server: Server{
			Listen:             "127.0.0.1:8080",
			AdminListen:        "127.0.0.1:9090",
			MaxBodyBytes:       64 << 20,
			MaxBufferedBytes:   512 << 20,
			RequestTimeout:     10 * time.Minute,
			StreamIdleTimeout:  5 * time.Minute,
			ClientWriteTimeout: time.Minute,
			HeaderReadTimeout:  75 * time.Second,
			ReloadInterval:     2 * time.Second,
			DrainDelay:         7 * time.Second,
			ShutdownTimeout:    10 * time.Minute,
		},
		Upstream: Upstream{ConnectTimeout: 2 * time.Second, IdleTimeout: 4 * time.Second, MaxIdleConnections: 1024},
		Routing: Routing{
			DefaultPolicy:     policy.FleetCost,
			Epsilon:           1,
			Kappa:             0.92,
			ShortPromptTokens: 256,
			CostModel: CostModel{
				PrefillTokenSecs:       0.0001,
				PrefillPairSecs:        3.3e-9,
				PrefillFixedSecs:       0.005,
				DecodeInterferenceSecs: 0.0001,
				CPULoadTokenSecs:       5e-6,
				DiskLoadTokenSecs:      4e-5,
			},
			PrefixHash: PrefixHash{Blocks: 4},
			KVAware:    KVAware{CacheWeight: 1, LoadWeight: 0.5},
			HotPrefix:  HotPrefix{Blocks: 4, Window: 10 * time.Second, Utilization: 0.5},
			Queue:      Queue{MaxLength: 4096, MaxWait: time.Minute},

			MinSplitTokens: 256,
		},
		Health: Health{
			Interval:           time.Second,
			Timeout:            5 * time.Second,
			UnhealthyThreshold: 3,
			EjectionBackoff:    5 * time.Second,
			MaxEjectionBackoff: 5 * time.Minute,
			MaxEjectionPercent: 50,
			StallTimeout:       2 * time.Minute,
			SlowStart:          30 * time.Second,
		},
		Retry: Retry{MaxAttempts: 3, Backoff: 25 * time.Millisecond, BudgetPercent: 10},
		Load: Scraping{
			ScrapeInterval: 100 * time.Millisecond,
			ScrapeTimeout:  time.Second,
			MaxAge:         250 * time.Millisecond,
		},
		Tokenizer:     Tokenizer{QueueLength: 256, MaxWait: 50 * time.Millisecond, CacheTokens: 4 << 20},
		Index:         Index{DefaultCapacityBlocks: 16384, KVEvents: true},
		Observability: Observability{TraceSampleRatio: 1, RecentDecisions: 1024, Recording: Recording{BlockSize: 16, MaxBytes: 1 << 30}},
		Logging:       Logging{Level: "info", Format: "text"},
		Cluster:       Cluster{Name: "inferrail"},
	}
}
