// Package differential sends the same requests to Apache Kafka and to Tarn, and compares the replies.
//
// A scenario is a seeded sequence of requests. Each goes to Kafka, and to a Tarn for each mode of
// topic: classic, diskless and tiered. Scenarios speak in Kafka's ids, which are translated for each Tarn.
// The tables of docs/contributing/allowances.md are the only allowance.
//
// The comparison with Kafka has the build tag "differential": run `make differential`.
package differential
