package kvevent

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// maxTopics bounds one subscriber's subscriptions.
const maxTopics = 256

// subscriber is a Publisher's peer on the live socket.
type subscriber struct {
	conn   *zmtp.Conn
	topics [][]byte
	queue  [][][]byte
	wake   chan struct{}
}

func (s *subscriber) wants(topic []byte) bool {
	return slices.ContainsFunc(s.topics, func(prefix []byte) bool { return bytes.HasPrefix(topic, prefix) })
}

func (p *Publisher) fanOut(message [][]byte) {
	for s := range p.subscribers {
		switch {
		case !s.wants(message[0]):
		case len(s.queue) == p.config.HighWaterMark:
			p.dropped++
		default:
			s.queue = append(s.queue, message)
			select {
			case s.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (p *Publisher) serveSubscriber(conn *zmtp.Conn) {
	s := &subscriber{conn: conn, wake: make(chan struct{}, 1)}
	p.mu.Lock()
	p.subscribers[s] = struct{}{}
	p.mu.Unlock()

	var writer sync.WaitGroup
	writer.Go(func() { p.drain(s) })
	for {
		frames, err := conn.Recv()
		if err != nil || !p.subscribe(s, frames[0]) {
			break
		}
	}

	p.mu.Lock()
	delete(p.subscribers, s)
	p.mu.Unlock()
	conn.Close()
	close(s.wake)
	writer.Wait()
}

// subscribe applies a subscription or its cancellation, and reports whether s is within its limit.
func (p *Publisher) subscribe(s *subscriber, frame []byte) bool {
	if len(frame) == 0 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch i := slices.IndexFunc(s.topics, func(topic []byte) bool { return bytes.Equal(topic, frame[1:]) }); {
	case frame[0] == 1 && i < 0:
		s.topics = append(s.topics, bytes.Clone(frame[1:]))
	case frame[0] == 0 && i >= 0:
		s.topics = slices.Delete(s.topics, i, i+1)
	}
	return len(s.topics) <= maxTopics
}

func (p *Publisher) drain(s *subscriber) {
	for range s.wake {
		for message := p.pop(s); message != nil; message = p.pop(s) {
			if s.conn.Send(message...) != nil {
				s.conn.Close()
				return
			}
		}
	}
}

func (p *Publisher) pop(s *subscriber) (message [][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(s.queue) > 0 {
		message, s.queue[0] = s.queue[0], nil
		s.queue = s.queue[1:]
	}
	return message
}

// Subscribers returns how many peers have subscribed to the publisher's topic.
func (p *Publisher) Subscribers() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for s := range p.subscribers {
		if s.wants([]byte(p.config.Topic)) {
			n++
		}
	}
	return n
}

// AwaitSubscribers returns once at least n peers would get the next batch, or ctx has ended.
func (p *Publisher) AwaitSubscribers(ctx context.Context, n int) error {
	for p.Subscribers() < n {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// Dropped returns how many messages the high-water mark has cost subscribers.
func (p *Publisher) Dropped() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

// Disconnect cuts off the present subscribers, as a fault in the network would. They may come back.
func (p *Publisher) Disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.subscribers {
		s.conn.Close()
		delete(p.subscribers, s)
	}
}
