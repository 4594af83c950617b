package history

// Loss is the loss of every disk, and the recovery from the bucket. It Starts before the first node
// is killed, and Ends before the first is started again.
const Loss Kind = "loss"
