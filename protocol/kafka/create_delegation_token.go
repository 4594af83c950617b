package kafka

import (
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Tarn has no delegation tokens, and refuses their four requests as a Kafka without
// delegation.token.secret.key does. Clients that guess a broker's release need to see them advertised.
func init() { register(createDelegationToken, versions{1, 3}, perResource) }

const userPrincipalType = "User"

func createDelegationToken(c *call, request *kmsg.CreateDelegationTokenRequest) *kmsg.CreateDelegationTokenResponse {
	response := kmsg.NewPtrCreateDelegationTokenResponse()
	response.TokenRequesterPrincipalType, response.TokenRequesterPrincipalName, _ = strings.Cut(c.client.Principal, ":")
	response.PrincipalType, response.PrincipalName = response.TokenRequesterPrincipalType, response.TokenRequesterPrincipalName
	if name := request.OwnerPrincipalName; name != nil && *name != "" {
		response.PrincipalType, response.PrincipalName = "", *name
		if request.OwnerPrincipalType != nil {
			response.PrincipalType = *request.OwnerPrincipalType
		}
	}
	owner := acl.Resource{Type: kmsg.ACLResourceTypeUser, Name: response.PrincipalType + ":" + response.PrincipalName}
	isNoUser := func(renewer kmsg.CreateDelegationTokenRequestRenewer) bool {
		return renewer.PrincipalType != userPrincipalType
	}

	err := refuseDelegation(c)
	switch {
	case !errors.Is(err, kerr.DelegationTokenAuthDisabled):
	case owner.Name != c.client.Principal && !c.May(kmsg.ACLOperationCreateTokens, owner):
		err = kerr.DelegationTokenAuthorizationFailed
	case slices.ContainsFunc(request.Renewers, isNoUser):
		err = kerr.InvalidPrincipalType
	}
	response.ErrorCode = refusal.Code(err)
	none := noTimeAfter(err)
	response.IssueTimestamp, response.ExpiryTimestamp, response.MaxTimestamp = none, none, none
	return response
}

// refuseDelegation returns the answer to any request about delegation tokens.
func refuseDelegation(c *call) error {
	if c.client.Principal == auth.Anonymous {
		return kerr.DelegationTokenRequestNotAllowed
	}
	return kerr.DelegationTokenAuthDisabled
}

// noTimeAfter returns what Kafka puts in the timestamps of a refusal.
func noTimeAfter(err error) int64 {
	if errors.Is(err, kerr.DelegationTokenAuthDisabled) {
		return 0
	}
	return -1
}
