package probe

import (
	"context"
	"errors"
	"math"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Card is one entry of an engine's model list. What the engine leaves out is zero.
type Card struct {
	// ID is the name that requests use, and is never empty. Root is where the weights came from. Parent is set for
	// an adapter. OwnedBy is "vllm" or "sglang" on those engines.
	ID, Root, Parent, OwnedBy string
	MaxModelLen               int
	// Raw is the JSON object as the engine sent it.
	Raw []byte
}

// Models returns the engine's model list, in the engine's order.
func (c *Client) Models(ctx context.Context) ([]Card, error) {
	return fetch(ctx, c, modelsPath, jsonType, parseModels)
}

func parseModels(page []byte) ([]Card, error) {
	notAList := errors.New(modelsPath + " is not an OpenAI model list: check that the URL names a vLLM or SGLang server")
	var list struct {
		Data []jsontext.Value `json:"data"`
	}
	if json.Unmarshal(page, &list) != nil || list.Data == nil {
		return nil, notAList
	}
	var cards []Card
	for _, raw := range list.Data {
		// Only the id is standard. An odd type elsewhere must not cost us the model.
		var fields struct {
			ID          string `json:"id"`
			Root        any    `json:"root"`
			Parent      any    `json:"parent"`
			OwnedBy     any    `json:"owned_by"`
			MaxModelLen any    `json:"max_model_len"`
		}
		if json.Unmarshal(raw, &fields) != nil || fields.ID == "" {
			return nil, notAList
		}
		card := Card{ID: fields.ID, Raw: raw}
		card.Root, _ = fields.Root.(string)
		card.Parent, _ = fields.Parent.(string)
		card.OwnedBy, _ = fields.OwnedBy.(string)
		if n, _ := fields.MaxModelLen.(float64); n > 0 && n <= math.MaxInt32 {
			card.MaxModelLen = int(n)
		}
		cards = append(cards, card)
	}
	return cards, nil
}
