package probe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const emptyList = "HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n{\"data\":[]}"

// scripted is an engine in memory. Its first connection gives the answers in turn and then closes, and every later
// one answers well for as long as it is asked.
type scripted struct {
	client       *Client
	dialed, open atomic.Int32
}

func script(t *testing.T, answers ...string) *scripted {
	s := &scripted{}
	serve := func(conn net.Conn, first bool) {
		defer s.open.Add(-1)
		defer conn.Close()
		for reader, i := bufio.NewReader(conn), 0; !first || i < len(answers); i++ {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			answer := emptyList
			if first {
				answer = answers[i]
			}
			_, _ = io.WriteString(conn, answer)
		}
	}
	s.client = &Client{URL: "http://engine", HTTP: NewHTTPClient(Options{
		IdleTimeout: 4 * time.Second,
		Dial: func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			s.open.Add(1)
			go serve(theirs, s.dialed.Add(1) == 1)
			return ours, nil
		},
	})}
	t.Cleanup(s.client.HTTP.CloseIdleConnections)
	return s
}

func TestAConnectionIsReusedOnlyWhileItIsSound(t *testing.T) {
	const never = "HTTP/1.1 500 this connection should not have been used again\r\n\r\n"
	for name, c := range map[string]struct {
		answers []string
		dials   int32
	}{
		"kept":               {[]string{emptyList, emptyList}, 1},
		"chunked":            {[]string{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n{\"data\":[]}\r\n0\r\n\r\n", emptyList}, 1},
		"early hints":        {[]string{"HTTP/1.1 103 Early Hints\r\n\r\n" + emptyList, emptyList}, 1},
		"closed while idle":  {[]string{emptyList}, 2},
		"closed with a 408":  {[]string{emptyList, "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n"}, 2},
		"told to close":      {[]string{strings.Replace(emptyList, "OK\r\n", "OK\r\nConnection: close\r\n", 1), never}, 2},
		"ended by its close": {[]string{"HTTP/1.0 200 OK\r\n\r\n{\"data\":[]}"}, 2},
		"an answer too many": {[]string{emptyList + never, never}, 2},
	} {
		s := script(t, c.answers...)
		for range 2 {
			if _, err := s.client.Models(t.Context()); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if got := s.dialed.Load(); got != c.dials {
			t.Errorf("%s: %d connections, want %d", name, got, c.dials)
		}
	}
}

func TestHeadsAreBounded(t *testing.T) {
	for _, head := range []string{
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxHeaderBytes) + "\r\n\r\n",
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", maxHeaderBytes/20),
	} {
		wantAdvice(t, script(t, head).client.Health(t.Context()), "over the limit of 64 KiB")
	}
}

func TestIdleConnectionsCloseInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t, emptyList, emptyList, emptyList)
		for _, wait := range []time.Duration{3 * time.Second, 4*time.Second - 1} {
			if _, err := s.client.Models(t.Context()); err != nil {
				t.Fatal(err)
			}
			time.Sleep(wait)
		}
		synctest.Wait()
		before := s.open.Load()
		time.Sleep(time.Nanosecond)
		synctest.Wait()
		if dialed, after := s.dialed.Load(), s.open.Load(); dialed != 1 || before != 1 || after != 0 {
			t.Errorf("of %d connections, %d were open just before the limit and %d at it", dialed, before, after)
		}
	})
}

func TestALateAnswerNeverReachesTheNextQuestion(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for i := range 100 {
				ctx, cancel := context.WithCancel(t.Context())
				abandoned := i%2 == 0
				if abandoned {
					time.AfterFunc(time.Duration(i)*5*time.Microsecond, cancel)
				}
				path := fmt.Sprintf("/%d/%d", worker, i)
				page, err := c.Get(ctx, path)
				cancel()
				if string(page) != path && (!abandoned || !errors.Is(err, context.Canceled)) {
					t.Errorf("%s gave %q, %v", path, page, err)
				}
			}
		})
	}
	wg.Wait()
}
