//go:build differential

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// delegationScenario asks about delegation tokens, which neither has turned on.
func delegationScenario(s *session) { probeDelegation(s.since) }

func probeDelegation(since func(first int16, label string, request kmsg.Request)) {
	renewers := func(kind string) []kmsg.CreateDelegationTokenRequestRenewer {
		return []kmsg.CreateDelegationTokenRequestRenewer{{PrincipalType: kind, PrincipalName: "renewer"}}
	}
	since(0, "a token", &kmsg.CreateDelegationTokenRequest{MaxLifetimeMillis: -1, Renewers: renewers("User")})
	since(0, "a renewer that is no user", &kmsg.CreateDelegationTokenRequest{MaxLifetimeMillis: -1, Renewers: renewers("Group")})
	since(3, "a token for another", &kmsg.CreateDelegationTokenRequest{OwnerPrincipalType: new("User"), OwnerPrincipalName: new("other")})
	since(3, "an empty owner", &kmsg.CreateDelegationTokenRequest{OwnerPrincipalType: new(""), OwnerPrincipalName: new("")})
	since(0, "a token", &kmsg.RenewDelegationTokenRequest{HMAC: []byte("unknown"), RenewTimeMillis: -1})
	since(0, "a token", &kmsg.ExpireDelegationTokenRequest{HMAC: []byte("unknown"), ExpiryPeriodMillis: -1})
	since(0, "all tokens", &kmsg.DescribeDelegationTokenRequest{})
	since(0, "nobody's tokens", &kmsg.DescribeDelegationTokenRequest{Owners: []kmsg.DescribeDelegationTokenRequestOwner{}})
	since(0, "a user's tokens", &kmsg.DescribeDelegationTokenRequest{
		Owners: []kmsg.DescribeDelegationTokenRequestOwner{{PrincipalType: "User", PrincipalName: "other"}},
	})
}

// loggersScenario only validates, so that Kafka's log stays as it is.
func loggersScenario(s *session) {
	const logger = kmsg.ConfigResourceTypeBrokerLogger
	s.tryConfigs(logger, "1", "root=TRACE", "root=FATAL", "root=debug", "root=LOUD", "root=OFF", "root=", "no.such.logger=INFO")
	s.tryConfigs(logger, "2", "root=INFO")
	s.tryConfigs(logger, "", "root=INFO")
	for _, op := range []kmsg.IncrementalAlterConfigOp{kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpAppend} {
		for _, config := range []string{"root=INFO", "no.such.logger=INFO"} {
			request := editConfigs(logger, "1", op, config)
			request.ValidateOnly = true
			s.every("a logger's "+op.String(), request)
		}
	}
	s.every("a logger", replaceConfigs(logger, "1", "root=INFO"))
	s.tryConfigs(brokerResource, "1", "sasl.kerberos.service.name=kafka", "sasl.login.refresh.window.factor=0.7",
		"sasl.oauthbearer.expected.issuer=other", "max.connection.creation.rate=5", "max.connection.creation.rate=-1")
}

// countedQuotas sets quotas for an address that no connection has.
func countedQuotas(s *session) {
	const key = "connection_creation_rate"
	address, user := entity{"ip": new("192.0.2.7")}, entity{"user": new(s.name())}
	try := func(label string, request *kmsg.AlterClientQuotasRequest) {
		request.ValidateOnly = true
		s.every(label, request)
	}
	for _, rate := range []float64{0, -1, 0.5, 7, 1e10} {
		try("a rate of connections", alterQuota(address, key, rate))
		try("a rate of mutations", alterQuota(user, "controller_mutation_rate", rate))
	}
	try("the default address", alterQuota(entity{"ip": nil}, key, 7))
	try("an IPv6 address", alterQuota(entity{"ip": new("2001:db8::7")}, key, 7))
	try("no address", alterQuota(entity{"ip": new("[::")}, key, 7)) // Kafka does not look such a name up.
	try("an empty address", alterQuota(entity{"ip": new("")}, key, 7))
	try("an address and a user", alterQuota(entity{"ip": address["ip"], "user": user["user"]}, key, 7))
	try("an address's bytes", alterQuota(address, "producer_byte_rate", 7))

	for _, remove := range []bool{false, true} {
		request := alterQuota(address, key, 7)
		request.Entries[0].Ops[0].Remove = remove
		s.ask("an address", request)
		s.every("a filter", describeQuotas(true, quotaFilter{EntityType: "ip", Match: address["ip"]}))
		s.every("a filter", describeQuotas(false, quotaFilter{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeDefault}))
	}
}
