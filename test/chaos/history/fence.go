package history

// Fence is the decision of the quorum's leader (Client) to fence the node that Value names, for the reason in
// Note. It is recorded only while the cluster is flooded with writes, and for a session afterwards.
const Fence Kind = "fence"
