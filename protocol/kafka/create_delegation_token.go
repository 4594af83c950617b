package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Tarn has no delegation tokens, and refuses their four requests as a Kafka without
// delegation.token.secret.key does. Clients that guess a broker's release need to see them advertised.
func init() { register(createDelegationToken, versions{1, 3}, onTokenOwner) }

func createDelegationToken(c *call, request *kmsg.CreateDelegationTokenRequest) *kmsg.CreateDelegationTokenResponse {
	return refuseToken(c, request, kerr.DelegationTokenAuthDisabled)
}

// onTokenOwner is a rule of its own, since its refusal names the client.
func onTokenOwner(c *call, request kmsg.Request, handle handler) kmsg.Response {
	asked := request.(*kmsg.CreateDelegationTokenRequest)
	if err := mayCreateToken(c, asked); err != nil {
		response := refuseToken(c, asked, err)
		response.IssueTimestamp, response.ExpiryTimestamp, response.MaxTimestamp = -1, -1, -1
		return response
	}
	return handle(c, request)
}

func mayCreateToken(c *call, request *kmsg.CreateDelegationTokenRequest) error {
	if err := mayAskAboutTokens(c, request); err != nil {
		return err
	}
	kind, name := tokenOwner(c, request)
	owner := acl.Resource{Type: kmsg.ACLResourceTypeUser, Name: kind + ":" + name}
	if owner.Name != c.client.Principal && !c.May(kmsg.ACLOperationCreateTokens, owner) {
		return kerr.DelegationTokenAuthorizationFailed
	}
	for _, renewer := range request.Renewers {
		if renewer.PrincipalType != "User" {
			return kerr.InvalidPrincipalType
		}
	}
	return nil
}

// mayAskAboutTokens refuses a client that has not proved who it is.
func mayAskAboutTokens(c *call, _ kmsg.Request) error {
	if c.client.Principal == auth.Anonymous {
		return kerr.DelegationTokenRequestNotAllowed
	}
	return nil
}

// tokenOwner returns the principal that the token would be for, which is the client unless it names another.
func tokenOwner(c *call, request *kmsg.CreateDelegationTokenRequest) (kind, name string) {
	if request.OwnerPrincipalName == nil || *request.OwnerPrincipalName == "" {
		kind, name, _ = strings.Cut(c.client.Principal, ":")
		return kind, name
	}
	if request.OwnerPrincipalType != nil {
		kind = *request.OwnerPrincipalType
	}
	return kind, *request.OwnerPrincipalName
}

func refuseToken(c *call, request *kmsg.CreateDelegationTokenRequest, err error) *kmsg.CreateDelegationTokenResponse {
	response := &kmsg.CreateDelegationTokenResponse{ErrorCode: refusal.Code(err)}
	response.PrincipalType, response.PrincipalName = tokenOwner(c, request)
	response.TokenRequesterPrincipalType, response.TokenRequesterPrincipalName, _ = strings.Cut(c.client.Principal, ":")
	return response
}
