// Package registrystate is how a broker tells the commands where its schema registry is.
package registrystate

// AddressTag is a tagged field of DescribeCluster, far above Kafka's own. It is empty in a request, and
// holds an Address, as JSON, in the reply.
const AddressTag = 10_010

// ClusterHeader names the cluster that an HTTP request is meant for. The registry of any other cluster
// refuses the request, since a loopback address can lead a client to one.
const ClusterHeader = "Tarn-Cluster-Id"

// Address says where a broker serves the built-in registry.
type Address struct {
	// URL is empty if the broker's HTTP port is off.
	URL string `json:"url"`
	// Outside says that the broker is set to use another registry, whose ids mean other schemas.
	Outside bool `json:"outside,omitempty"`
}
