package demo

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"
)

// sampleEvery is well under the time that the traffic takes to turn a cache over.
const sampleEvery = 4 * time.Second

// keepSampleCached sends the status page's sample request now and then, so that explaining it finds it on a replica.
// With one model served, it need name none.
func keepSampleCached(ctx context.Context, baseURL string, sample []byte) {
	body := append([]byte(`{"max_tokens":1,`), sample[1:]...)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		post(ctx, client, baseURL+"/v1/chat/completions", body)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// post ignores failures: the sample traffic meets the same ones, and reports them.
func post(ctx context.Context, client *http.Client, url string, body []byte) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return
	}
	req.Header.Set("Content-Type", "application/json")
	if resp, err := client.Do(req); err == nil {
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body)
	}
}
