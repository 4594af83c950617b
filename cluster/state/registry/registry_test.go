package registry

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// rig applies changes as raft would: a rejected one leaves the state as it was.
type rig struct {
	State
	index uint64
}

func (r *rig) draft(subject, text string, references ...Place) *Registration {
	schema := Schema{Type: "AVRO", Text: text}
	for _, place := range references {
		if version, err := r.Subject(place.Subject).Find(place.Version, true); err == nil {
			schema.References = append(schema.References, Reference{Name: "n", Subject: place.Subject, Version: version.Number, ID: version.ID})
		}
	}
	schema.Digest = r.Sum(&schema)
	schema.GUID = GUID(schema.Digest[:16])
	return &Registration{Subject: subject, Schema: schema, Basis: r.BasisOf(subject)}
}

func apply[Change, Result any](r *rig, how func(State, uint64, Change) (State, Result, error), change Change) (Result, error) {
	r.index++
	next, result, err := how(r.State, r.index, change)
	if err == nil {
		r.State = next
	}
	return result, err
}

func (r *rig) add(t *testing.T, subject, text string, references ...Place) Version {
	t.Helper()
	version, err := apply(r, State.Register, r.draft(subject, text, references...))
	require.NoError(t, err)
	return version
}

func (r *rig) importAs(subject, text string, id ID, number int32) error {
	if _, err := apply(r, State.Adjust, &Adjustment{Subject: subject, Set: Settings{Mode: Import}, Force: true}); err != nil {
		return err
	}
	registration := r.draft(subject, text)
	registration.Schema.ID, registration.Version = id, number
	_, err := apply(r, State.Register, registration)
	_, failure := apply(r, State.Adjust, &Adjustment{Subject: subject, ClearMode: true})
	return errors.Join(err, failure)
}

func (r *rig) delete(subject string, number int32, permanent bool) error {
	_, err := apply(r, State.Delete, &Deletion{Subject: subject, Version: number, Permanent: permanent})
	return err
}

func (r *rig) purge(t *testing.T, subject string) {
	t.Helper()
	require.NoError(t, r.delete(subject, 0, false))
	require.NoError(t, r.delete(subject, 0, true))
}

func requireCode(t *testing.T, want Code, err error) {
	t.Helper()
	refused, ok := errors.AsType[*Error](err)
	require.True(t, ok, "%v", err)
	require.Equal(t, want, refused.Code, refused.Message)
}

func TestEqualSchemasShareAnIDAndEachSubjectCountsItsOwnVersions(t *testing.T) {
	r := &rig{}
	require.Equal(t, Version{Number: 1, ID: 1, Registered: 1}, r.add(t, "a", "x"))
	require.Equal(t, Version{Number: 2, ID: 2, Registered: 2}, r.add(t, "a", "y"))
	require.Equal(t, Version{Number: 1, ID: 2, Registered: 3}, r.add(t, "b", "y"))
	require.Equal(t, Size{Schemas: 2, Subjects: 2, Versions: 3, Bytes: 4}, r.Size())
}

func TestARegistrationIsRejectedIfWhatItWasJudgedByHasChanged(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"a rival version": func(r *rig) { r.add(t, "a", "rival") },
		"a deletion":      func(r *rig) { require.NoError(t, r.delete("a", 1, false)) },
		"the level":       func(r *rig) { _, _ = apply(r, State.Adjust, &Adjustment{Set: Settings{Level: "FULL"}}) },
		"its reference":   func(r *rig) { r.purge(t, "shared"); r.add(t, "shared", "other") },
	} {
		r := &rig{}
		r.add(t, "a", "x")
		r.add(t, "shared", "s")
		planned := r.draft("a", "y", Place{"shared", 1})
		r.add(t, "unrelated", "u")
		_, _, err := r.Register(99, planned)
		require.NoError(t, err)

		change(r)
		_, err = apply(r, State.Register, planned)
		require.ErrorIs(t, err, ErrStale, name)
	}
}

func TestAVersionStaysForAsLongAsASchemaThatRefersToItCanBeRead(t *testing.T) {
	r := &rig{}
	r.add(t, "shared", "s")
	r.add(t, "shared", "t", Place{"shared", 1})
	r.add(t, "a", "x", Place{"shared", 1})
	requireCode(t, ReferenceExists, r.delete("shared", 0, false))
	require.NoError(t, r.delete("a", 0, false))
	require.NoError(t, r.delete("shared", 0, false))
	requireCode(t, ReferenceExists, r.delete("shared", 0, true))
	require.NoError(t, r.delete("a", 0, true))
	require.NoError(t, r.delete("shared", 0, true))
	require.Zero(t, r.Size())
}

func TestAnImportKeepsItsNumbersButTakesNoIDFromAnotherSchema(t *testing.T) {
	r := &rig{}
	require.NoError(t, r.importAs("a", "x", 70, 7))
	require.NoError(t, r.importAs("a", "y", 30, 3))
	require.Equal(t, ID(71), r.add(t, "a", "z").ID)
	latest, _ := r.Subject("a").Find(Latest, false)
	require.EqualValues(t, 8, latest.Number)

	requireCode(t, NotPermitted, r.importAs("b", "other", 70, 1))
	requireCode(t, NotPermitted, r.importAs("a", "other", 5, 3))
	r.purge(t, "a")
	requireCode(t, NotPermitted, r.importAs("b", "other", 70, 1))
	require.NoError(t, r.importAs("b", "x", 70, 1))
}

func TestTheOldestRetiredIDsAreForgottenButStayClosed(t *testing.T) {
	retired := map[ID]Digest{}
	for id := range ID(maxRetired) {
		retired[id+1] = Digest{}
	}
	state, err := Restore(&Stored{Header: Header{LastID: maxRetired}, Retired: retired}, nil, nil)
	require.NoError(t, err)
	r := &rig{State: state}
	r.add(t, "a", "x")
	r.purge(t, "a")
	require.Len(t, r.Stored().Retired, maxRetired)
	require.ErrorContains(t, r.importAs("b", "y", 1, 1), "may have been")
}

func TestGrowthStopsAtTheLimitsAndDeletingMakesRoom(t *testing.T) {
	r := &rig{}
	large := strings.Repeat("x", MaxSchemaBytes)
	_, err := apply(r, State.Register, r.draft("a", large+"x"))
	requireCode(t, SchemaTooLarge, err)
	for i := range maxBytes/MaxSchemaBytes - 1 {
		r.add(t, "a", fmt.Sprintf("%02d", i)+large[2:])
	}
	_, err = apply(r, State.Register, r.draft("b", large))
	require.ErrorContains(t, err, "at most 67108864 bytes")
	require.NoError(t, r.delete("a", 1, false))
	require.NoError(t, r.delete("a", 1, true))
	r.add(t, "b", large)
}

func TestUnderRandomChangesNoIDChangesItsMeaningAndASnapshotHasEverything(t *testing.T) {
	for seed := range uint64(8) {
		random, r := rand.New(rand.NewPCG(seed, 0)), &rig{}
		meanings := map[ID]Digest{}
		subject := func() string { return string(rune('a' + random.IntN(4))) }
		for range 300 {
			text, number := fmt.Sprint(random.IntN(6)), random.Int32N(4)
			// Many of these are rejected, which must leave no trace either.
			switch random.IntN(6) {
			case 0:
				_, _ = apply(r, State.Register, r.draft(subject(), text, Place{subject(), number}))
			case 1:
				_ = r.importAs(subject(), text, ID(1+random.IntN(30)), number)
			default:
				_ = r.delete(subject(), number, random.IntN(2) == 0)
			}

			for schema := range r.Schemas() {
				if former, known := meanings[schema.ID]; known {
					require.Equal(t, former, schema.Digest, "seed %d", seed)
				}
				meanings[schema.ID] = schema.Digest
				require.Equal(t, schema.Digest, r.Sum(schema), "seed %d", seed)
			}
			if r.IsUsed() {
				restored, err := Restore(r.Stored(), slices.Collect(r.Schemas()), slices.Collect(r.Subjects()))
				require.NoError(t, err)
				require.Equal(t, derived(&r.State), derived(&restored), "seed %d", seed)
			}
		}
		require.Greater(t, len(meanings), 10)
	}
}

// derived spells all that a state works out for itself.
func derived(s *State) (lines []string) {
	for found := range s.schemas.Values() {
		lines = append(lines, fmt.Sprint(found.ID, maps.Collect(found.holders.All())))
	}
	for place, ids := range s.referrers.All() {
		lines = append(lines, fmt.Sprint(place, slices.Collect(ids.Keys())))
	}
	for _, index := range []persistent.ByName[idSet]{s.byDigest, s.byGUID} {
		for key, ids := range index.All() {
			lines = append(lines, fmt.Sprint(key, slices.Collect(ids.Keys())))
		}
	}
	return append(lines, fmt.Sprint(s.Size()))
}
