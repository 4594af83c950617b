// Package avrorules compares what Tarn makes of Avro schemas with what Apache Avro's Java library does.
// Its test has the build tag compat.
package avrorules
