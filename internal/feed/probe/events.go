package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
)

// ErrUntold is an engine that has no route which says where its KV events are.
var ErrUntold = errors.New("this engine version does not say where it publishes KV events")

// Publisher is where one rank publishes its KV events, as the engine itself writes the endpoints.
type Publisher struct {
	Endpoint, ReplayEndpoint string
	// PortOffset is to be added to the ports of both.
	PortOffset int
}

// Publishers asks an engine of the given kind for its publishers, in the order of their ranks. It returns none if KV
// events are off.
func (c *Client) Publishers(ctx context.Context, engine string) ([]Publisher, error) {
	path, parse := "/kv_event_sources", vllmPublishers
	if engine == SGLang {
		path, parse = "/server_info", sglangPublishers
	}
	publishers, err := fetch(ctx, c, path, jsonType, parse)
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Status == http.StatusNotFound {
		return nil, ErrUntold
	}
	return publishers, err
}

type publisherConfig struct {
	Enabled        bool   `json:"enable_kv_cache_events"`
	Publisher      string `json:"publisher"`
	Endpoint       string `json:"endpoint"`
	ReplayEndpoint string `json:"replay_endpoint"`
}

func vllmPublishers(page []byte) ([]Publisher, error) {
	var byRank map[string]publisherConfig
	if err := json.Unmarshal(page, &byRank); err != nil || len(byRank) > MaxRanks {
		return nil, ErrUntold
	}
	var publishers []Publisher
	for rank := range len(byRank) {
		config, ok := byRank[strconv.Itoa(rank)]
		if len(byRank) == 1 { // a server with one rank of many goes by that rank's number
			for _, config = range byRank {
				ok = true
			}
		}
		if !ok {
			return nil, errors.New("its data-parallel ranks are not numbered from 0, so their caches cannot be told apart")
		}
		if config.Enabled && config.Publisher != "null" {
			publishers = append(publishers, Publisher{Endpoint: config.Endpoint, ReplayEndpoint: config.ReplayEndpoint})
		}
	}
	return publishers, nil
}

func sglangPublishers(page []byte) ([]Publisher, error) {
	var info struct {
		Flag   string `json:"kv_events_config"`
		Events *struct {
			Port  int `json:"endpoint_port_base"`
			Ranks int `json:"dp_size"`
		} `json:"kv_events"`
	}
	if json.Unmarshal(page, &info) != nil || info.Events == nil && info.Flag != "" {
		return nil, ErrUntold
	} else if info.Events == nil {
		return nil, nil
	}
	var flag publisherConfig
	_ = json.Unmarshal([]byte(info.Flag), &flag) // it only adds the replay endpoint
	publishers := make([]Publisher, min(max(info.Events.Ranks, 1), MaxRanks))
	for rank := range publishers {
		publishers[rank] = Publisher{fmt.Sprint("tcp://*:", info.Events.Port), flag.ReplayEndpoint, rank}
	}
	return publishers, nil
}
