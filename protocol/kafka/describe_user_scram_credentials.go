package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(describeUserScramCredentials, versions{0, 0}, onCluster(acl.Describe, refuseDescribeUsers))
}

// scramMechanisms has the mechanisms by their numbers in the protocol.
var scramMechanisms = map[int8]auth.Mechanism{1: auth.ScramSHA256, 2: auth.ScramSHA512}

var (
	errRepeatedUser = refusal.New(kerr.DuplicateResource, "the request names the user more than once")
	errNoSuchUser   = refusal.New(kerr.ResourceNotFound, "the user has no SCRAM credential")
)

func describeUserScramCredentials(c *call, request *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	accounts := c.system.Refresh(c.ctx).Users.Accounts
	names := each(request.Users, func(user kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return user.Name })
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(accounts))
	}
	response := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	for name, err := range eachOnce(names, func(name string) string { return name }) {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		if err != nil {
			err = errRepeatedUser
		} else if accounts[name] == nil {
			err = errNoSuchUser
		}
		for _, number := range slices.Sorted(maps.Keys(scramMechanisms)) {
			if credential, has := accounts[name][scramMechanisms[number]]; has && err == nil {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: number, Iterations: credential.Iterations})
			}
		}
		result.ErrorCode, result.ErrorMessage = refusal.Code(err), refusal.Message(err)
		response.Results = append(response.Results, result)
	}
	return response
}

func refuseDescribeUsers(request *kmsg.DescribeUserSCRAMCredentialsRequest, err error) kmsg.Response {
	refused := []kmsg.DescribeUserSCRAMCredentialsResponseResult{{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}}
	return &kmsg.DescribeUserSCRAMCredentialsResponse{
		ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err), Results: slices.Repeat(refused, len(request.Users)),
	}
}
