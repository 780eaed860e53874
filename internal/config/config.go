// Package config turns a YAML file and the command line's flags into validated values.
//
// It owns the keys, their defaults and the messages for mistakes in them. It reads files and opens no connection.
// Of this module it may import only wire, and the router core, whose settings it fills in.
package config

import (
	"slices"
	"time"
)

// Config is everything the gateway can be told. Treat one that Load returned as immutable.
//
// The yaml tags are the keys. No number or duration may be negative, and min and max tags bound it further. An int64
// is a size in bytes.
type Config struct {
	Server    Server    `yaml:"server"`
	Upstream  Upstream  `yaml:"upstream"`
	Models    []Model   `yaml:"models"`
	Replicas  []Replica `yaml:"replicas"`
	Routing   Routing   `yaml:"routing"`
	Health    Health    `yaml:"health"`
	Retry     Retry     `yaml:"retry"`
	Load      Scraping  `yaml:"load"`
	Tokenizer Tokenizer `yaml:"tokenizer"`
	Index     Index     `yaml:"index"`
	Logging   Logging   `yaml:"logging"`

	Discovery     Discovery     `yaml:"discovery"`
	Observability Observability `yaml:"observability"`
	Tenants       []Tenant      `yaml:"tenants"`
	Cluster       Cluster       `yaml:"cluster"`

	// Generation numbers the configs that one gateway has had in effect, from 1.
	Generation uint64 `yaml:"-"`

	files *fileSet
}

// Server is the gateway's own two ports.
type Server struct {
	Listen      string `yaml:"listen"`
	AdminListen string `yaml:"admin_listen"`
	// MetricsListen, if set, serves /metrics and nothing else, without a token.
	MetricsListen string `yaml:"metrics_listen"`
	// AdminTokenFile is required when AdminListen is not loopback. Load reads it into AdminToken.
	AdminTokenFile string `yaml:"admin_token_file"`
	AdminToken     Secret `yaml:"-"`
	TLS            TLS    `yaml:"tls"`
	AdminTLS       TLS    `yaml:"admin_tls"`
	MaxBodyBytes   int64  `yaml:"max_body_bytes" min:"1" max:"2GiB"`
	// MaxBufferedBytes is for all the bodies in memory together.
	MaxBufferedBytes int64 `yaml:"max_buffered_bytes" min:"1" max:"1024GiB"`
	// RequestTimeout bounds the upload and the wait for a stream's first event, never an answer being generated.
	RequestTimeout time.Duration `yaml:"request_timeout" min:"1ms"`
	// StreamIdleTimeout bounds a silence within an answer, and ClientWriteTimeout a client's pause in reading it.
	StreamIdleTimeout  time.Duration `yaml:"stream_idle_timeout" min:"1ms"`
	ClientWriteTimeout time.Duration `yaml:"client_write_timeout" min:"1ms"`
	HeaderReadTimeout  time.Duration `yaml:"header_read_timeout" min:"1ms"`
	// DrainDelay is how long the client port stays open after /ready has begun to fail.
	DrainDelay      time.Duration `yaml:"drain_delay"`
	ShutdownTimeout time.Duration `yaml:"shutdown_timeout"`

	ReloadInterval time.Duration `yaml:"reload_interval"`
}

// Model holds what engines do not publish about a model. Models need no entry to be served.
type Model struct {
	Name    string   `yaml:"name"`
	Aliases []string `yaml:"aliases"`
	// Policy is "" for Routing.DefaultPolicy.
	Policy string `yaml:"policy"`
	// Tokenizer is "" for Tokenizer.Default.
	Tokenizer string `yaml:"tokenizer"`
	// ChatTemplate is a file or the template's own text, as for vLLM's flag.
	ChatTemplate              string `yaml:"chat_template"`
	ChatTemplateContentFormat string `yaml:"chat_template_content_format"`
	// ChatTemplateKwargs is a JSON object with its keys in the file's order, or nil.
	ChatTemplateKwargs []byte `yaml:"chat_template_kwargs"`
	// BlockSize is 0 when it is learned from the engines.
	BlockSize int `yaml:"block_size" max:"1048576"`
	// CostModel is nil for Routing.CostModel. Otherwise it is complete: Load fills in the keys that it omits.
	CostModel *CostModel `yaml:"cost_model"`
	// CostKeys are those that the entry sets itself.
	CostKeys []string `yaml:"-"`

	Split  []Arm    `yaml:"split"`
	Shadow []string `yaml:"shadow"`

	// An objective is 0 for Routing's.
	TTFTObjective time.Duration `yaml:"ttft_objective"`
	TPOTObjective time.Duration `yaml:"tpot_objective"`
}

// ModelNamed returns a model's entry, or an empty one.
func (c *Config) ModelNamed(name string) Model {
	if i := slices.IndexFunc(c.Models, func(m Model) bool { return m.Name == name }); i >= 0 {
		return c.Models[i]
	}
	return Model{}
}

// Arm is one policy's share of a split.
type Arm struct {
	Policy  string
	Percent int
}

// Routing chooses and tunes the policies.
type Routing struct {
	DefaultPolicy string `yaml:"default_policy"`
	// Seed is 0 for a fresh one at each start.
	Seed              uint64     `yaml:"seed"`
	Epsilon           float64    `yaml:"epsilon" max:"1000000"`
	Kappa             float64    `yaml:"kappa" max:"1"`
	ShortPromptTokens int        `yaml:"short_prompt_tokens"`
	SessionAffinity   bool       `yaml:"session_affinity"`
	CostModel         CostModel  `yaml:"cost_model"`
	PrefixHash        PrefixHash `yaml:"prefix_hash"`
	KVAware           KVAware    `yaml:"kv_aware"`
	HotPrefix         HotPrefix  `yaml:"hot_prefix"`
	Queue             Queue      `yaml:"queue"`
	// TTFTObjective is 0 if no request is to be refused for being late.
	TTFTObjective time.Duration `yaml:"ttft_objective"`
	// TPOTObjective is 0 if no request is to wait for the sake of the streams that run.
	TPOTObjective time.Duration `yaml:"tpot_objective"`
	// MinSplitTokens is the least that a request must have to compute for a prefill replica to be used.
	MinSplitTokens int `yaml:"min_split_tokens"`

	Split  []Arm    `yaml:"split"`
	Shadow []string `yaml:"shadow"`
}

// CostModel prices a prefill of u tokens after c cached ones at token*u + pair*u*(c + u/2) + fixed.
type CostModel struct {
	PrefillTokenSecs       float64 `yaml:"prefill_token_secs" max:"1"`
	PrefillPairSecs        float64 `yaml:"prefill_pair_secs" max:"0.001"`
	PrefillFixedSecs       float64 `yaml:"prefill_fixed_secs" max:"60"`
	DecodeInterferenceSecs float64 `yaml:"decode_interference_secs" max:"60"`
	// The time to bring one token's KV to the GPU from a lower tier.
	CPULoadTokenSecs  float64 `yaml:"cpu_load_token_secs" max:"1"`
	DiskLoadTokenSecs float64 `yaml:"disk_load_token_secs" max:"1"`
}

// PrefixHash tunes the policy of that name.
type PrefixHash struct {
	Blocks int `yaml:"blocks" min:"1"`
}

// KVAware tunes the policy of that name.
type KVAware struct {
	CacheWeight float64 `yaml:"cache_weight" max:"1000000"`
	LoadWeight  float64 `yaml:"load_weight" max:"1000000"`
}

// HotPrefix says when cost_model gives a prefix more than one owner. A Utilization of 0 means never.
type HotPrefix struct {
	Blocks      int           `yaml:"blocks" min:"1"`
	Window      time.Duration `yaml:"window" min:"1ms"`
	Utilization float64       `yaml:"utilization" max:"1"`
}

// Queue bounds the router's own queue. A MaxLength of 0 turns it off.
type Queue struct {
	MaxLength int `yaml:"max_length"`
	// MaxWait is how long a request may wait before it goes to its best replica anyway.
	MaxWait time.Duration `yaml:"max_wait" min:"1ms"`
}

// Health is probing and ejection.
type Health struct {
	Interval           time.Duration `yaml:"interval" min:"1ms"`
	Timeout            time.Duration `yaml:"timeout" min:"1ms"`
	UnhealthyThreshold int           `yaml:"unhealthy_threshold" min:"1"`
	EjectionBackoff    time.Duration `yaml:"ejection_backoff" min:"1ms"`
	MaxEjectionBackoff time.Duration `yaml:"max_ejection_backoff" min:"1ms"`
	MaxEjectionPercent int           `yaml:"max_ejection_percent" max:"100"`
	// StallTimeout is the longest that an engine may owe output and produce none. 0 turns the check off.
	StallTimeout time.Duration `yaml:"stall_timeout"`
	// SlowStart is how long a new replica takes to be given its full share.
	SlowStart time.Duration `yaml:"slow_start"`
}

// Retry bounds the attempts of one request. MaxAttempts counts the first.
type Retry struct {
	MaxAttempts int           `yaml:"max_attempts" min:"1" max:"100"`
	Backoff     time.Duration `yaml:"backoff"`
	// BudgetPercent bounds the retries to replicas that are in trouble themselves, as a share of the requests.
	BudgetPercent int `yaml:"budget_percent" max:"10000"`
}

// Scraping is the load section: how the engines' metrics pages are read.
type Scraping struct {
	ScrapeInterval time.Duration `yaml:"scrape_interval" min:"1ms"`
	ScrapeTimeout  time.Duration `yaml:"scrape_timeout" min:"1ms"`
	// MaxAge is the age at which a report counts as missing.
	MaxAge time.Duration `yaml:"max_age" min:"1ms"`
}

// Tokenizer is the tokenizing of prompts at the gateway.
type Tokenizer struct {
	// Default serves models that name no tokenizer. With "", one is looked for at the model's root.
	Default string `yaml:"default"`
	// Workers is 0 for one per CPU.
	Workers     int           `yaml:"workers" max:"4096"`
	QueueLength int           `yaml:"queue_length" max:"1048576"`
	MaxWait     time.Duration `yaml:"max_wait" min:"1ms"`
	CacheTokens int           `yaml:"cache_tokens"`
}

// Index is the router's picture of the engines' caches.
type Index struct {
	// DefaultCapacityBlocks applies to a replica whose capacity is neither configured nor published.
	DefaultCapacityBlocks int `yaml:"default_capacity_blocks" min:"1"`
	// KVEvents allows the exact index.
	KVEvents bool `yaml:"kv_events"`
}

// Logging is the gateway's own log.
type Logging struct {
	// Level is debug, info, warn or error.
	Level string `yaml:"level"`
	// Format is text or json.
	Format     string `yaml:"format"`
	LogPrompts bool   `yaml:"log_prompts"`
}
