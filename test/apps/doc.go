// Package apps runs whole applications against three Tarn processes: Kafka Streams, Connect,
// MirrorMaker, Burrow, Kafka's verifiable clients and franz-go's own tests. Each runs with classic
// topics, with every topic diskless by default, and with every topic tiered and almost nothing kept
// on disk. The tests carry the build tag apps and run one at a time; `make apps` installs what they need.
package apps
