//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// keepsakes are what each step stores once, and every later step must find: a user, and the offset of
// a group that then stays idle. Both are named for the step's number, which is also the offset.
type keepsakes struct {
	*cluster
	steps int
}

func nameOfStep(step int) string { return fmt.Sprint("step-", step) }

func (k *keepsakes) add() {
	k.steps++
	ctx, name := k.patient(), nameOfStep(k.steps)
	user := kadm.UpsertSCRAM{User: name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: passwordOf(name)}
	offsets := kadm.Offsets{}
	offsets.AddOffset(classicNumbers, 0, int64(k.steps), -1)
	k.eventually(func(t *assert.CollectT) {
		altered, err := k.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{user})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
		require.NoError(t, k.admin.CommitAllOffsets(ctx, name, offsets))
	})
}

func (k *keepsakes) check() {
	ctx := k.patient()
	for step := 1; step <= k.steps; step++ {
		// The users take turns at the nodes, so that each logs in at all of them in time.
		address := k.BrokerAddr(nodes[(step+k.steps)%len(nodes)])
		name := nameOfStep(step)
		k.eventually(func(t *assert.CollectT) {
			client, err := kgo.NewClient(k.options(name, kgo.SeedBrokers(address))...)
			require.NoError(t, err)
			defer client.Close()
			require.NoError(t, client.Ping(ctx), "log in as %s", name)
			fetched, err := k.admin.FetchOffsets(ctx, name)
			require.NoError(t, err)
			require.EqualValues(t, step, fetched[classicNumbers][0].At, "the offset of group %s", name)
		})
	}
}
