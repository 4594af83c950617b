// Package tablestate has what brokers and clients tell each other of a topic's table, over Kafka's protocol.
package tablestate

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
)

// RetryTag is an empty tagged field on a topic in IncrementalAlterConfigs, far above Kafka's own. It
// asks for the dead letters of the topic's table to be decoded again.
const RetryTag = 10_002

// State is the value of settings.TableStateKey: how a topic's table is doing, and how to reach it.
type State struct {
	Name string `json:"name"`
	// Pending counts the offsets that the table has yet to read, and Lost those deleted before it did.
	Pending int64  `json:"pending_offsets"`
	Lost    int64  `json:"lost_offsets"`
	Problem string `json:"problem,omitempty"`

	// DeadLetters counts the rows of the dead-letter table, and RestValues the values that went to _rest.
	// Both are nil while the cluster has format 1, which has no place for them.
	DeadLetters *int64 `json:"dead_letters"`
	RestValues  *int64 `json:"rest_values"`
	// DeadLetterReason is the latest. It may quote a record, and is left out for those who may not read one.
	DeadLetterReason string `json:"dead_letter_reason,omitempty"`
	// MovedLetters counts the dead letters that retries have made rows of. Retrying says that one is not done.
	MovedLetters int64 `json:"moved_dead_letters"`
	Retrying     bool  `json:"retrying,omitempty"`

	// Widening is set while new rows wait for the table's files to be rewritten.
	Widening *Widening `json:"widening,omitempty"`
	// NumberedColumns has lines such as `field "ID" is column ID_1`, for those who may read the topic.
	NumberedColumns []string `json:"numbered_columns,omitempty"`

	Catalog     string `json:"catalog"` // Its URL, or empty if the broker serves no HTTP.
	CatalogName string `json:"catalog_name,omitempty"`
	// Authentication is what reading the catalog takes: none, token, oauth2, sigv4, or the password of
	// one of the cluster's users.
	Authentication string `json:"authentication"`
	TokenURI       string `json:"token_uri,omitempty"`
	Scope          string `json:"scope,omitempty"`

	Warehouse   string `json:"warehouse"`
	S3Endpoint  string `json:"s3_endpoint,omitempty"`
	S3Region    string `json:"s3_region,omitempty"`
	S3PathStyle bool   `json:"s3_path_style,omitempty"`
}

// Widening is how far the rewriting of a table's files has got.
type Widening struct {
	// Columns says what becomes of them. It is left out for those who may not read the topic.
	Columns   string `json:"columns,omitempty"`
	FilesDone int64  `json:"files_done"`
	Files     int64  `json:"files"`
}

// Describe describes settings.TableStateKey. As a default, it is not copied by tools that mirror configs.
func (s State) Describe() settings.Description {
	text, _ := json.Marshal(s) // Strings and numbers cannot fail.
	return settings.Description{
		Name: settings.TableStateKey, Value: new(string(text)), Source: kmsg.ConfigSourceDefaultConfig, Type: kmsg.ConfigTypeString, ReadOnly: true,
		Doc: "The state of the topic's table, in JSON.",
	}
}
