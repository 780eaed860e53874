package simserver

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const (
	defaultEventEndpoint = "tcp://*:5557"
	defaultEventQueue    = 100_000

	// portSearches is how often a run of free ports is looked for.
	portSearches = 32
)

// KVEvents says how a server announces the changes to its cache. The zero value announces none.
type KVEvents struct {
	// PublisherConfig is that of rank 0. Each further rank adds its number to the ports, unless they are 0.
	kvevent.PublisherConfig
	// Release is one of EventReleases, whose format the events have. Empty means the release that the manner follows.
	Release string
	// DigestHashes sends each hash as 32 bytes.
	DigestHashes bool
	// SelfDescribing puts tokens in the stores of the lower tiers, where vLLM by default only names each block.
	SelfDescribing bool
}

func (e KVEvents) enabled() bool { return e.Endpoint != zmtp.Endpoint{} }

// EventReleases names the formats of events, in the order of kvevent's forms.
func EventReleases() []string {
	return []string{"vllm-0.33", "vllm-0.32", "vllm-0.22", "vllm-0.9", "sglang-0.5.20", "sglang-0.5.18"}
}

func (e KVEvents) form(m Manner) kvevent.Form {
	if i := slices.Index(EventReleases(), e.Release); i >= 0 {
		return kvevent.Form(i)
	} else if m == SGLang {
		return kvevent.SGLangArrays
	}
	return kvevent.VLLMShortMaps
}

func (e KVEvents) validate(m Manner, ranks int) error {
	if e.Release != "" && (!slices.Contains(EventReleases(), e.Release) || !strings.HasPrefix(e.Release, m.String())) {
		return fmt.Errorf("--kv-events-release must be of the engine that --manner names, and one of %s, not %q",
			strings.Join(EventReleases(), ", "), e.Release)
	}
	for _, endpoint := range [...]zmtp.Endpoint{e.Endpoint, e.ReplayEndpoint} {
		if endpoint.Network == "unix" && ranks > 1 || endpoint.Port+ranks-1 > 1<<16-1 {
			return fmt.Errorf("--kv-events-config: %s leaves no TCP port for each of %d ranks", endpoint, ranks)
		}
	}
	return nil
}

// publisherFlag is --kv-events-config, and what /kv_event_sources says of a rank.
type publisherFlag struct {
	Enabled        bool    `json:"enable_kv_cache_events"`
	Publisher      string  `json:"publisher"`
	Endpoint       string  `json:"endpoint"`
	ReplayEndpoint *string `json:"replay_endpoint"`
	BufferSteps    int     `json:"buffer_steps"`
	HighWaterMark  int     `json:"hwm"`
	MaxQueueSize   int     `json:"max_queue_size"`
	Topic          string  `json:"topic"`
}

// ParsePublisher reads the JSON of --kv-events-config as the manner's engine does. It returns the zero value if that
// leaves events off.
func ParsePublisher(text string, m Manner) (config kvevent.PublisherConfig, err error) {
	flag := publisherFlag{Endpoint: defaultEventEndpoint}
	if err := json.Unmarshal([]byte(text), &flag, json.RejectUnknownMembers(true)); err != nil {
		return config, fmt.Errorf("it must be a JSON object with the keys of vLLM's flag: %w", err)
	}
	switch {
	case flag.Publisher != "" && flag.Publisher != "zmq" && flag.Publisher != "null":
		return config, fmt.Errorf("publisher must be zmq or null, not %q", flag.Publisher)
	case flag.BufferSteps < 0 || flag.HighWaterMark < 0:
		return config, errors.New("buffer_steps and hwm must not be negative")
	case m == SGLang && flag.Publisher != "zmq", m == VLLM && (!flag.Enabled || flag.Publisher == "null"):
		return config, nil
	}
	config = kvevent.PublisherConfig{Topic: flag.Topic, BufferSteps: flag.BufferSteps, HighWaterMark: flag.HighWaterMark}
	if config.Endpoint, err = zmtp.ParseEndpoint(flag.Endpoint); err == nil && flag.ReplayEndpoint != nil {
		config.ReplayEndpoint, err = zmtp.ParseEndpoint(*flag.ReplayEndpoint)
	}
	config.Bind = m == SGLang && config.Endpoint.Wildcard()
	return config, err
}

func flagOf(p *kvevent.Publisher) publisherFlag {
	c := p.Config()
	flag := publisherFlag{
		Enabled: true, Publisher: "zmq", Endpoint: c.Endpoint.String(), Topic: c.Topic,
		BufferSteps: c.BufferSteps, HighWaterMark: c.HighWaterMark, MaxQueueSize: defaultEventQueue,
	}
	if replay := c.ReplayEndpoint.String(); replay != "" {
		flag.ReplayEndpoint = &replay
	}
	return flag
}

// bindPublishers returns one for each rank.
func bindPublishers(config Config) (publishers []*kvevent.Publisher, err error) {
	base, form := config.KVEvents.PublisherConfig, config.KVEvents.form(config.Manner)
	base.ReplayWithoutTopic = base.ReplayWithoutTopic || form != kvevent.VLLM && form != kvevent.VLLMShortMaps
	// SGLang tells of its first port alone, so the others have to follow one that was left to chance.
	adjoining := config.Manner == SGLang
	for range portSearches {
		if publishers, err = bindRanks(base, config.DataParallelSize, adjoining); err == nil || !adjoining {
			break
		}
	}
	return publishers, err
}

func bindRanks(base kvevent.PublisherConfig, ranks int, adjoining bool) (publishers []*kvevent.Publisher, err error) {
	base.Bind = base.Bind || kvevent.Binds(base.Endpoint)
	for rank := range ranks {
		config := base
		for _, e := range [...]*zmtp.Endpoint{&config.Endpoint, &config.ReplayEndpoint} {
			if e.Port != 0 {
				e.Port += rank
			}
		}
		p, err := kvevent.NewPublisher(config)
		if err != nil {
			for _, p := range publishers {
				p.Close()
			}
			return nil, fmt.Errorf("--kv-events-config: rank %d, which adds its number to both ports: %w", rank, err)
		}
		if publishers = append(publishers, p); rank == 0 && adjoining {
			base = p.Config()
		}
	}
	return publishers, nil
}

// Publisher returns a rank's event socket, or nil if events are off. Its Config has the ports that were chosen.
func (s *Server) Publisher(rank int) *kvevent.Publisher {
	if a := s.ranks[rank].announcer; a != nil {
		return a.publisher
	}
	return nil
}

func (s *Server) listEventSources(w http.ResponseWriter, _ *http.Request) {
	if s.Faults().has(NoEventSources) {
		notFound(w)
		return
	}
	sources := map[string]publisherFlag{}
	for rank := range s.ranks {
		if p := s.Publisher(rank); p != nil {
			sources[strconv.Itoa(rank)] = flagOf(p)
		}
	}
	writeValue(w, sources)
}

// describeEvents adds to SGLang's /server_info.
func (s *Server) describeEvents(info map[string]any) {
	info["kv_events_config"], info["kv_events"] = nil, nil
	if p := s.Publisher(0); p != nil {
		flag, _ := json.Marshal(flagOf(p)) // only a topic that is not UTF-8 could fail, and JSON gave us the topic
		c := p.Config()
		info["kv_events_config"], info["kv_events"] = string(flag), map[string]any{
			"publisher": "zmq", "endpoint_host": cmp.Or(c.Endpoint.Host, "*"), "endpoint_port_base": c.Endpoint.Port,
			"topic": c.Topic, "block_size": s.config.Engine.BlockSize, "dp_size": len(s.ranks),
		}
	}
	if s.Faults().has(NoEventSources) {
		delete(info, "kv_events")
	}
}
