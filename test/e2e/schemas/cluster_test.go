package schemas

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestEveryBrokerKnowsWhatAnotherAcknowledgedAndSoDoesARecoveredCluster(t *testing.T) {
	// No regular copy of the metadata is ever due, so only a registration's own can save it.
	_, c := start(t, tarntest.Brokers(3), rig.NoCompaction)
	for i := range 6 {
		made := at(t, c, 1+i%3).register("s", body(record("R", optional(fmt.Sprint("f", i)))))
		require.Equal(t, made.ID, at(t, c, 1+(i+1)%3).version("GET /subjects/s/versions/latest").ID)
		at(t, c, 1+(i+2)%3).ok(fmt.Sprint("GET /schemas/ids/", made.ID))
	}

	// Each of these may follow the first version, and none may follow another.
	at(t, c, 1).register("race", body(record("R")))
	var racers errgroup.Group
	statuses := make([]int, 3)
	for i, field := range []string{`"int","default":0`, `"string","default":""`, `"boolean","default":true`} {
		racers.Go(func() (err error) {
			statuses[i], _, err = at(t, c, i+1).try("POST /subjects/race/versions", body(record("R", `{"name":"a","type":`+field+`}`)))
			return err
		})
	}
	require.NoError(t, racers.Wait())
	require.ElementsMatch(t, []int{http.StatusOK, http.StatusConflict, http.StatusConflict}, statuses)

	c.Stop(3)
	missed := at(t, c, 1).register("missed", body(record("Missed")))
	c.Restart(3)
	require.Equal(t, missed.ID, at(t, c, 3).version("GET /subjects/missed/versions/1").ID)

	last := at(t, c, 2).register("last", body(record("Last")))
	everything := at(t, c, 2).ok("GET /schemas")
	rig.LoseNodes(c, 1, 2, 3)
	rig.MustRecover(t, c, 1)
	c.Restart(1, 2, 3)
	at(t, c, 3).gives(everything, "GET /schemas")
	require.Equal(t, last.ID+1_000_001, at(t, c, 2).register("next", body(record("Next"))).ID)
}

func TestNoIDIsToldUntilTheBucketHasItsSchema(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1)
	r := at(t, c, 1)
	old := r.register("old", body(record("Old")))
	store.Fail(faulty.Put)
	r.refuses(50001, "POST /subjects/new/versions", body(record("New")))
	r.refuses(50001, "POST /subjects/new/versions", body(record("New")))
	r.refuses(50001, "POST /subjects/new", body(record("New")))
	r.refuses(50001, "GET /subjects/new/versions/latest")

	c.Restart(1)
	require.Equal(t, old, r.register("old", body(record("Old"))), "producers of known schemas do not need the bucket")
	store.Heal()
	require.Equal(t, 1, r.register("new", body(record("New"))).Version)
}

func TestEachKindOfChangeSurvivesTheLossOfEveryDisk(t *testing.T) {
	for name, test := range map[string]struct{ request, body, check string }{
		"a deletion": {"DELETE /subjects/s/versions/1", "", "GET /subjects/s/versions"},
		"a config":   {"PUT /config/s", `{"compatibility":"FULL"}`, "GET /config/s"},
		"a mode":     {"PUT /mode", `{"mode":"READONLY"}`, "GET /mode"},
	} {
		t.Run(name, func(t *testing.T) {
			r, c := start(t, rig.NoCompaction)
			r.register("s", body(record("R")))
			r.register("s", body(record("R", optional("a"))))
			r.ok(test.request, test.body)
			changed := r.ok(test.check)
			rig.LoseNodes(c, 1)
			rig.MustRecover(t, c, 1)
			c.Restart(1)
			at(t, c, 1).gives(changed, test.check)
		})
	}
}

func TestNoChangeIsAcknowledgedUntilTheBucketHasIt(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1)
	r := at(t, c, 1)
	r.register("s", body(record("R")))
	store.Fail(faulty.Put)
	r.refuses(50001, "PUT /config", `{"compatibility":"FULL"}`)
	r.refuses(50001, "DELETE /subjects/s")
	r.refuses(50001, "DELETE /subjects/s") // A client takes "already deleted" for success.
	store.Heal()
	r.refuses(40404, "DELETE /subjects/s")
	r.ok("PUT /config", `{"compatibility":"FULL"}`)
}

func TestASubjectIsUnderItsTopicsACLs(t *testing.T) {
	nobody, c := start(t, rig.ACLOptions()...)
	root, alice, bob := nobody.as("root"), nobody.as("alice"), nobody.as("bob")
	admin := rig.ACLConn(t, c, "root")
	rig.AdminDo(t, admin, rig.ACLGrant("alice", acl.Topic("orders"), acl.Write))
	rig.AdminDo(t, admin, rig.ACLGrant("bob", acl.Topic("orders"), acl.Read))
	place := root.register("geo%2Fplace", body(record("Place")))
	secret := root.register("orders-eu-value", body(record("Secret")))
	order := body(record("Order", needsPlace), refersToPlace)

	nobody.refuses(40101, "GET /subjects")
	bob.refuses(40301, "POST /subjects/orders-value/versions", body(record("R")))
	alice.refuses(40301, "POST /subjects/orders-value/versions", order)
	bob.refuses(40301, "GET /subjects/geo%2Fplace/versions/1")
	rig.AdminDo(t, admin, rig.ACLGrant("alice", acl.Topic("geo/place"), acl.Describe))
	made := alice.register("orders-value", order)
	alice.register("orders-com.acme.Refund", body(record("Secret")))
	alice.refuses(40301, "POST /subjects/orders-key/versions", body(record("R"), `"id":77`))

	bob.gives(`["orders-com.acme.Refund","orders-value"]`, "GET /subjects")
	bob.ok(fmt.Sprint("GET /schemas/ids/", made.ID))
	require.Equal(t, place.ID, bob.version("GET /subjects/geo%2Fplace/versions/1").ID, "a reader follows references")
	bob.gives(`["orders-com.acme.Refund"]`, fmt.Sprintf("GET /schemas/ids/%d/subjects", secret.ID))
	hidden := root.register("orders-eu-value", body(record("Secret", optional("salary"))))
	require.NotContains(t, bob.ok("GET /schemas"), "salary")
	for _, request := range []string{
		fmt.Sprint("GET /schemas/ids/", hidden.ID), "GET /schemas/guids/" + hidden.GUID,
		"GET /subjects/orders-eu-value/versions", "GET /subjects/orders-eu-value/versions/2/schema", "GET /subjects/absent/versions/1",
		"GET /subjects/orders-eu-value/metadata", "GET /subjects/orders-eu-value/versions/1/referencedby", "GET /config/orders-eu-value",
		"POST /subjects/orders-eu-value", "POST /compatibility/subjects/orders-eu-value/versions",
		"DELETE /subjects/orders-value", "DELETE /subjects/orders-value/versions/1", "DELETE /config/orders-value", "DELETE /mode",
	} {
		alice.refuses(40301, request, body(record("R")))
	}
	alice.refuses(40301, "PUT /config/orders-value", `{"compatibility":"NONE"}`)
	rig.AdminDo(t, admin, rig.ACLGrant("alice", acl.Topic("orders"), acl.AlterConfigs, acl.Delete))
	alice.ok("PUT /config/orders-value", `{"compatibility":"NONE"}`)
	alice.refuses(40301, "PUT /config", `{"compatibility":"NONE"}`)
	alice.ok("DELETE /subjects/orders-value")
}

func TestWithoutAQuorumABrokerServesWhatItHasAndDeniesNothing(t *testing.T) {
	r, c := start(t, tarntest.Brokers(1), tarntest.Controllers(1))
	known := r.register("s", body(record("R")))
	c.Stop(2)
	r.ok("GET /schemas/ids/1")
	r.ok("GET /subjects/s/versions/1")
	require.Equal(t, known, r.register("s", body(record("R"))))

	var waiting errgroup.Group
	answers := []string{"GET /schemas/ids/2", "GET /subjects/s/versions/latest", "GET /subjects"}
	for i, request := range answers {
		waiting.Go(func() (err error) {
			_, answers[i], err = r.try(request)
			return err
		})
	}
	require.NoError(t, waiting.Wait())
	for _, answer := range answers {
		require.Contains(t, answer, `"error_code":50002`)
	}
}
