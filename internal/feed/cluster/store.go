package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/inferrail/inferrail/internal/config"
)

// stream is one of the store's append-only logs. They are apart so that frequent messages do not push out lasting ones.
type stream int

const (
	beats stream = iota
	placements
	ownerships
	streams
)

func (s stream) String() string {
	return [...]string{beats: "beats", placements: "placements", ownerships: "owners"}[s]
}

// What the store keeps.
const (
	beatsKept       = 256
	placementsBytes = 32 << 20
	ownershipsBytes = 16 << 20
	// keptUnused is how long the keys outlast the last gateway.
	keptUnused = time.Hour
)

const (
	exchangeTimeout = time.Second
	dataField       = "m"
)

var errForeignKey = errors.New("holds something that no gateway wrote: delete it, or choose another cluster.name")

type entry struct {
	id   entryID
	data []byte
}

func (e entry) size() int { return len(e.data) + entryOverhead }

// request is one transaction. For each stream it appends, trims and then reads.
type request struct {
	streams [streams]struct {
		add   []byte  // nil for nothing
		cut   entryID // zero for nothing
		after entryID
		count int
	}
	renew bool // the keys' life
}

type reply struct {
	// epoch changes when the store has lost what it held.
	epoch   string
	now     time.Time // by the store's clock
	added   [streams]entryID
	entries [streams][]entry
}

// store is Valkey or Redis, or in virtual time a model of them. One goroutine uses it.
type store interface {
	// exchange connects if it has to, and returns within exchangeTimeout.
	exchange(context.Context, *request) (*reply, error)
	close()
}

// silenceClient is process-wide, as the client's logger is. What that would print also comes back as an error.
var silenceClient = sync.OnceFunc(logging.Disable)

type redisStore struct {
	current  *atomic.Pointer[config.Config]
	name     string
	client   *redis.Client // nil after a failure
	password string
}

func (s *redisStore) key(name any) string {
	return fmt.Sprintf("inferrail:{%s}:%s", s.name, name)
}

func (s *redisStore) open() error {
	silenceClient()
	cfg := s.current.Load() // the password and the certificates follow their files
	o, err := redis.ParseURL(cfg.Cluster.RedisURL)
	if err != nil {
		return err
	}
	if o.TLSConfig != nil {
		host := o.TLSConfig.ServerName
		o.TLSConfig = cfg.Upstream.TLS()
		o.TLSConfig.ServerName = host
	}
	s.password = string(cfg.Cluster.RedisPassword)
	o.Password, o.Protocol, o.DisableIdentity = s.password, 2, true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	// The caller paces its own retries. With room for only one connection, the pool would redial by itself.
	o.MaxRetries, o.DialerRetries, o.PoolSize = -1, 1, 2
	o.DialTimeout, o.ContextTimeoutEnabled = exchangeTimeout, true
	s.client = redis.NewClient(o)
	return nil
}

func (s *redisStore) close() {
	if s.client != nil {
		s.client.Close()
		s.client = nil
	}
}

func (s *redisStore) exchange(ctx context.Context, req *request) (*reply, error) {
	if s.client == nil {
		if err := s.open(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	rep, err := s.transact(ctx, req)
	if err != nil {
		s.close()
		return nil, s.explain(err)
	}
	return rep, nil
}

func (s *redisStore) transact(ctx context.Context, req *request) (*reply, error) {
	tx, epochKey := s.client.TxPipeline(), s.key("epoch")
	var adds [streams]*redis.StringCmd
	var reads [streams]*redis.XStreamSliceCmd
	for i, r := range req.streams {
		key := s.key(stream(i))
		if r.add != nil {
			args := &redis.XAddArgs{Stream: key, Values: []any{dataField, r.add}}
			if stream(i) == beats {
				args.MaxLen = beatsKept
			}
			adds[i] = tx.XAdd(ctx, args)
		}
		if r.cut != (entryID{}) {
			tx.XTrimMinID(ctx, key, r.cut.String())
		}
		if req.renew {
			tx.Expire(ctx, key, keptUnused)
		}
		reads[i] = tx.XRead(ctx, &redis.XReadArgs{Streams: []string{key, r.after.String()}, Count: int64(r.count), Block: -1})
	}
	if tx.SetNX(ctx, epochKey, rand.Text(), keptUnused); req.renew {
		tx.Expire(ctx, epochKey, keptUnused)
	}
	epoch, now := tx.Get(ctx, epochKey), tx.Time(ctx)
	commands, err := tx.Exec(ctx)
	if err := firstFailure(commands, err); err != nil {
		return nil, err
	}

	rep := &reply{epoch: epoch.Val(), now: now.Val()}
	for i, read := range reads {
		if adds[i] != nil {
			rep.added[i], _ = parseID(adds[i].Val()) // zero reads as no entry
		}
		for _, found := range read.Val() {
			for _, m := range found.Messages {
				id, ok := parseID(m.ID)
				if !ok {
					return nil, fmt.Errorf("%.40q is not the id of a stream's entry", m.ID)
				}
				data, _ := m.Values[dataField].(string) // without the field, it fails to decode
				rep.entries[i] = append(rep.entries[i], entry{id, []byte(data)})
			}
		}
	}
	return rep, nil
}

// firstFailure looks past reads that found nothing, and past the abort that hides why a command was not queued.
func firstFailure(commands []redis.Cmder, overall error) error {
	for _, command := range commands {
		switch err := command.Err(); {
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			for _, arg := range command.Args() {
				if key, _ := arg.(string); strings.HasPrefix(key, "inferrail:") {
					return fmt.Errorf("the key %s %w", key, errForeignKey)
				}
			}
			return err
		case err != nil && !errors.Is(err, redis.Nil) && !redis.IsExecAbortError(err):
			return err
		}
	}
	if errors.Is(overall, redis.Nil) {
		return nil
	}
	return overall
}

// explain words an error so that it names the remedy, and is the same from one attempt to the next.
func (s *redisStore) explain(err error) error {
	var timeout interface{ Timeout() bool }
	said := err.Error()
	if s.password != "" {
		said = strings.ReplaceAll(said, s.password, "[hidden]") // a server quotes the arguments of a command that it lacks
	}
	_, moved := redis.IsMovedError(err)
	switch {
	case errors.Is(err, errForeignKey):
		return err
	case redis.IsAuthError(err) && s.password == "":
		return errors.New("the store wants a password: put it in a file, and name that in cluster.redis_password_file")
	case redis.IsAuthError(err):
		return errors.New("the store refused the password in cluster.redis_password_file: correct it, or the user in cluster.redis_url")
	case redis.IsPermissionError(err):
		return fmt.Errorf("the store's user lacks a permission (%.200s): grant it ~inferrail:* +@stream +@transaction +@connection +get +set +expire +time", said)
	case redis.IsOOMError(err):
		return errors.New("the store is at its maxmemory: raise that, so that it has 128 MiB for this cluster")
	case redis.IsReadOnlyError(err), moved:
		return errors.New("the store is a replica, or one shard of several: point cluster.redis_url at a single primary")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("the store's certificate is not trusted (%.200s): put its authority in upstream.ca_file, or correct the host", said)
	case errors.As(err, &timeout) && timeout.Timeout():
		return fmt.Errorf("the store did not answer within %v", exchangeTimeout)
	}
	return fmt.Errorf("the store cannot be used: %.200s", said)
}
