package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(changing(alterUserScramCredentials), versions{0, 0}, onCluster(acl.Alter, refuseAlterUsers))
}

// userChange is a record, with the fault of its request that the record no longer shows.
type userChange struct {
	metadata.AlterUser
	fault error
}

func alterUserScramCredentials(c *call, request *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for change, err := range eachOnce(userChangesOf(request), func(change userChange) string { return change.Name }) {
		if err != nil {
			err = errRepeatedUser
		}
		if err = cmp.Or(err, mayAlterUser(c, change.Name), change.Check(), change.fault); err == nil {
			_, err = c.system.Propose(ctx, &change.AlterUser)
		}
		response.Results = append(response.Results,
			kmsg.AlterUserSCRAMCredentialsResponseResult{User: change.Name, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
	return response
}

func userChangesOf(request *kmsg.AlterUserSCRAMCredentialsRequest) (changes []userChange) {
	for _, deletion := range request.Deletions {
		changes = append(changes, userChange{AlterUser: metadata.AlterUser{Name: deletion.Name, Mechanism: scramMechanisms[deletion.Mechanism]}})
	}
	for _, upsertion := range request.Upsertions {
		mechanism := scramMechanisms[upsertion.Mechanism]
		change := userChange{AlterUser: metadata.AlterUser{
			Name: upsertion.Name, Mechanism: mechanism, Set: new(mechanism.FromSalted(upsertion.SaltedPassword, upsertion.Salt, upsertion.Iterations)),
		}}
		if len(upsertion.SaltedPassword) != mechanism.KeyBytes() {
			change.fault = refusal.New(kerr.UnacceptableCredential, "a salted password for %s has %d bytes", mechanism, mechanism.KeyBytes())
		}
		changes = append(changes, change)
	}
	return changes
}

// mayAlterUser keeps a client from making itself a node by setting a node's password. With ACLs,
// whoever may alter users may also grant themselves anything.
func mayAlterUser(c *call, name string) error {
	if c.system.Authorizer.Enabled() || !c.system.Authorizer.IsNodeUser(name) {
		return nil
	}
	return c.Authorize(acl.ClusterAction, acl.Cluster())
}

func refuseAlterUsers(request *kmsg.AlterUserSCRAMCredentialsRequest, err error) kmsg.Response {
	users := slices.Concat(
		each(request.Deletions, func(d kmsg.AlterUserSCRAMCredentialsRequestDeletion) string { return d.Name }),
		each(request.Upsertions, func(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) string { return u.Name }),
	)
	slices.Sort(users)
	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, user := range slices.Compact(users) {
		response.Results = append(response.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
	return response
}
