// Command peer puts the zmtp and kvevent packages at the far end of the Python tests' sockets.
//
//	peer recode FORM                  a payload in hex on each line; answers with it decoded and encoded again
//	peer publish ENDPOINT [bare]      obeys the lines "count", "disconnect", "publish HEX" and "withhold HEX"
//	                                  and answers each with the number of subscribers
//	peer dial|listen ENDPOINT TOPIC   subscribes, and prints each message
//	peer replay ENDPOINT FROM         prints each batch, and then "end"
//
// Each line of output is JSON. A failure is a last line with the key "error".
package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func main() {
	ctx := context.Background()
	switch command, args := os.Args[1], os.Args[2:]; command {
	case "recode":
		recode(args[0])
	case "publish":
		publish(ctx, must(zmtp.ParseEndpoint(args[0])), len(args) > 1)
	case "dial":
		subscribe(must(zmtp.Dial(ctx, must(zmtp.ParseEndpoint(args[0])), zmtp.Sub, zmtp.Options{})), args[1])
	case "listen":
		e := must(zmtp.ParseEndpoint(args[0]))
		l := must(zmtp.Listen(e))
		say(e.Bound(l).String())
		subscribe(must(zmtp.Handshake(ctx, must(l.Accept()), zmtp.Sub, zmtp.Options{})), args[1])
	case "replay":
		check(kvevent.Replay(ctx, must(zmtp.ParseEndpoint(args[0])), must(strconv.ParseUint(args[1], 10, 64)), sayBatch))
		say("end")
	default:
		check(fmt.Errorf("no command %q", command))
	}
}

func recode(formName string) {
	form, ok := map[string]kvevent.Form{
		"VLLM": kvevent.VLLM, "VLLMShortMaps": kvevent.VLLMShortMaps, "VLLMArrays": kvevent.VLLMArrays,
		"VLLMFirst": kvevent.VLLMFirst, "SGLang": kvevent.SGLang, "SGLangArrays": kvevent.SGLangArrays,
	}[formName]
	if !ok {
		check(fmt.Errorf("no form %q", formName))
	}
	plain, keeping := kvevent.Decoder{}, kvevent.Decoder{KeepVerbatim: true}
	for line := range lines() {
		payload := must(hex.DecodeString(line))
		batch := must(plain.Decode(payload))
		say(map[string]any{
			"batch":        batch,
			"from_fields":  hex.EncodeToString(kvevent.Encoder{Form: form}.Append(nil, batch)),
			"with_digests": hex.EncodeToString(kvevent.Encoder{Form: form, DigestHashes: true}.Append(nil, batch)),
			"verbatim":     hex.EncodeToString(kvevent.Encoder{Form: form}.Append(nil, must(keeping.Decode(payload)))),
		})
	}
}

func publish(ctx context.Context, e zmtp.Endpoint, bare bool) {
	p := must(kvevent.NewPublisher(kvevent.PublisherConfig{
		Endpoint: e, ReplayEndpoint: zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"},
		Topic: "kv@test", BufferSteps: 3, ReplayWithoutTopic: bare,
	}))
	go p.Run(ctx)
	say([]string{p.Config().Endpoint.String(), p.Config().ReplayEndpoint.String()})
	for line := range lines() {
		switch verb, payload, _ := strings.Cut(line, " "); verb {
		case "count":
		case "disconnect":
			p.Disconnect()
		case "publish":
			p.Publish(must(hex.DecodeString(payload)))
		case "withhold":
			p.Withhold(must(hex.DecodeString(payload)))
		default:
			check(fmt.Errorf("no verb %q", verb))
		}
		say(p.Subscribers())
	}
}

func subscribe(conn *zmtp.Conn, topic string) {
	check(conn.Subscribe(topic))
	for {
		seq, payload, err := kvevent.ParseMessage(must(conn.Recv()))
		check(err)
		check(sayBatch(seq, payload))
	}
}

func sayBatch(seq uint64, payload []byte) error {
	return json.NewEncoder(os.Stdout).Encode([]any{seq, hex.EncodeToString(payload)})
}

func say(v any) { check(json.NewEncoder(os.Stdout).Encode(v)) }

func lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		in := bufio.NewScanner(os.Stdin)
		in.Buffer(nil, 64<<20)
		for in.Scan() {
			if !yield(in.Text()) {
				return
			}
		}
		check(in.Err())
	}
}

func check(err error) {
	if err != nil {
		_ = json.NewEncoder(os.Stdout).Encode(map[string]string{"error": err.Error()})
		os.Exit(1)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
