package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/storage/pause"
)

const (
	maxKeySetBytes = 1 << 20
	// fetchGap is the least time between two fetches that succeed, however many unknown key ids come.
	fetchGap = 2 * time.Second
	// keyPatience is how long a token with an unknown key id waits for a fetch, and maxWaiting how many may.
	keyPatience = 4 * time.Second
	maxWaiting  = 256
)

// ErrUnavailable says that a token can be neither accepted nor refused at present. The client should try again.
var ErrUnavailable = errors.New("the token's key is not known, and the provider's keys cannot be fetched now")

// KeySource says where a provider publishes its keys, and how often to fetch them.
type KeySource struct {
	Endpoint
	Refresh time.Duration
	// After a failure the pause starts at Backoff, and doubles up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
}

// keySet is a copy of a provider's public keys. Only follow fetches them, so a token whose key is known
// never waits for the provider, and while fetches fail the last keys stay in force.
type keySet struct {
	source KeySource
	log    zerolog.Logger
	wanted chan struct{} // Holds a value while a token waits for a fetch that has not begun.
	seats  chan struct{} // Holds a value for each token that waits.

	mu   sync.Mutex
	keys []jose.JSONWebKey
	next *fetch // The first fetch that has not begun.
}

// fetch is one attempt to get the keys. err may be read once done is closed.
type fetch struct {
	done chan struct{}
	err  error
}

func newKeySet(source KeySource, log zerolog.Logger) *keySet {
	return &keySet{
		source: source, log: log.With().Stringer("url", source.Endpoint).Logger(),
		wanted: make(chan struct{}, 1), seats: make(chan struct{}, maxWaiting), next: &fetch{done: make(chan struct{})},
	}
}

// find returns the keys with an id, or all keys for the empty id. If there is none, the provider may
// have just made it, so find waits for a fetch that begins after the call.
func (k *keySet) find(id string) ([]jose.JSONWebKey, error) {
	found, next := k.lookUp(id)
	if len(found) > 0 {
		return found, nil
	}
	k.want()
	select {
	case k.seats <- struct{}{}:
		defer func() { <-k.seats }()
	default:
		return nil, ErrUnavailable
	}
	answered := false
	select {
	case <-next.done:
		answered = next.err == nil
	case <-time.After(keyPatience):
	}
	found, _ = k.lookUp(id)
	if len(found) == 0 && !answered {
		return nil, ErrUnavailable
	}
	return found, nil
}

// want asks for a fetch as soon as fetchGap allows.
func (k *keySet) want() {
	select {
	case k.wanted <- struct{}{}:
	default:
	}
}

func (k *keySet) lookUp(id string) (found []jose.JSONWebKey, next *fetch) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, key := range k.keys {
		if id == "" || key.KeyID == id {
			found = append(found, key)
		}
	}
	return found, k.next
}

// follow keeps the keys up to date until ctx ends.
func (k *keySet) follow(ctx context.Context) {
	complaint := k.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	backoff := k.source.Backoff
	for ctx.Err() == nil {
		if err := k.refresh(ctx); err != nil {
			if ctx.Err() == nil {
				complaint.Warn().Err(err).Msg("cannot fetch the keys for OAUTHBEARER; those already known stay in force")
			}
			pause.For(ctx, backoff)
			backoff = max(min(2*backoff, k.source.MaxBackoff), k.source.Backoff)
			continue
		}
		backoff = k.source.Backoff
		due := time.After(k.source.Refresh)
		pause.For(ctx, fetchGap)
		select {
		case <-due:
		case <-k.wanted:
		case <-ctx.Done():
		}
	}
}

func (k *keySet) refresh(ctx context.Context) error {
	select {
	case <-k.wanted:
	default:
	}
	k.mu.Lock()
	current := k.next
	k.next = &fetch{done: make(chan struct{})}
	k.mu.Unlock()
	defer close(current.done)

	keys, err := k.download(ctx)
	if err != nil {
		current.err = err
		return err
	}
	k.mu.Lock()
	before := k.keys
	k.keys = keys
	k.mu.Unlock()
	if ids := idsOf(keys); !slices.Equal(ids, idsOf(before)) {
		k.log.Info().Strs("ids", ids).Msg("fetched new keys for OAUTHBEARER")
	}
	return nil
}

// download leaves out the keys that cannot verify a signature, and those of a kind that it does not know.
func (k *keySet) download(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	content, err := k.source.read(ctx, maxKeySetBytes)
	if err != nil {
		return nil, err
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(content, &set) != nil || set.Keys == nil {
		return nil, errors.New(`it is not a JSON Web Key Set, which is an object with a list called "keys"`)
	}
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) != nil || key.Use != "" && key.Use != "sig" {
			continue
		}
		if public := key.Public(); public.Valid() { // A symmetric key has no public half.
			keys = append(keys, public)
		}
	}
	return keys, nil
}

func idsOf(keys []jose.JSONWebKey) (ids []string) {
	for _, key := range keys {
		ids = append(ids, key.KeyID)
	}
	slices.Sort(ids)
	return ids
}
