package kvevent

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// ReplayPatience is how long Replay waits for the connection, and then for each message.
const ReplayPatience = 2 * time.Second

// endSeq in the place of a sequence number ends a replay.
const endSeq = math.MaxUint64

// ParseMessage splits a live message: topic, sequence number, payload.
func ParseMessage(frames [][]byte) (seq uint64, payload []byte, err error) {
	if len(frames) != 3 {
		return 0, nil, fmt.Errorf("a KV event message has %d frames; want a topic, a sequence number and a payload", len(frames))
	}
	return parseTail(frames)
}

func parseTail(frames [][]byte) (seq uint64, payload []byte, err error) {
	number, payload := frames[len(frames)-2], frames[len(frames)-1]
	if len(number) != 8 {
		return 0, nil, fmt.Errorf("a KV event message has a sequence number of %d bytes; want 8", len(number))
	}
	return binary.BigEndian.Uint64(number), payload, nil
}

func seqFrame(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// Replay asks an engine's replay socket for its buffered batches from the sequence number from on, and passes them to
// each, which may use a payload until it returns. Replay returns nil at the end marker, and an error if each does, ctx
// ends, or a message takes longer than ReplayPatience (os.ErrDeadlineExceeded).
//
// An engine starts at its oldest batch if from is older, and may drop some on the way: each has to check the numbers.
func Replay(ctx context.Context, e zmtp.Endpoint, from uint64, each func(seq uint64, payload []byte) error) error {
	dialCtx, cancel := context.WithTimeout(ctx, ReplayPatience)
	defer cancel()
	conn, err := zmtp.Dial(dialCtx, e, zmtp.Dealer, zmtp.Options{})
	if err != nil {
		return fmt.Errorf("replay: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	switch err = exchange(ctx, conn, from, each); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no message for %s: %w", ReplayPatience, err)
	}
	return fmt.Errorf("replay from %s: %w", e, err)
}

func exchange(ctx context.Context, conn *zmtp.Conn, from uint64, each func(uint64, []byte) error) error {
	if err := conn.Send(nil, seqFrame(from)); err != nil {
		return err
	}
	// Closing the connection does not stop the messages that are already in its buffer.
	for ctx.Err() == nil {
		if err := conn.SetDeadline(time.Now().Add(ReplayPatience)); err != nil {
			return err
		}
		frames, err := conn.Recv()
		if err != nil {
			return err
		}
		if len(frames) != 3 && len(frames) != 4 {
			return fmt.Errorf("an answer has %d frames; want 3, or 4 with a topic", len(frames))
		}
		seq, payload, err := parseTail(frames)
		if err != nil || seq == endSeq {
			return err
		}
		if err := each(seq, payload); err != nil {
			return err
		}
	}
	return ctx.Err()
}
