// Package kinds registers the kinds of group.
package kinds

import (
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/classic"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
)

// All is in order of precedence: a change of kind that was cut short leaves a group with the records of
// two, and the earlier kind takes it. Classic is last, as it takes any group, even one with no records.
var All = []group.Kind{consumer.Kind, classic.Kind}
