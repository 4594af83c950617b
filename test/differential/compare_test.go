package differential

import (
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// namespace begins the name of everything that a scenario creates.
const namespace = "differential-"

var (
	// keyFields tell the elements of a list apart. An element's key is the first of these that it has.
	keyFields = []string{
		"Partition", "Topic", "TopicID", "Group", "GroupID", "TransactionalID", "MemberID", "ResourceName", "Name", "Key", "Feature",
		"Entity", "User", "Mechanism", "FirstOffset", "ProducerID", "Type", "SubtopologyID", "StatusCode",
	}
	// prose is compared only as present or absent.
	prose = []string{"ErrorMessage", "AcknowledgeErrorMessage", "Documentation", "StatusDetail"}
	// gauges are compared only as known or not.
	gauges = []string{"TotalBytes", "UsableBytes"}
	// ordered lists are compared in order. Kafka gives most others in the order of a hash table.
	ordered = []string{"ConfigSynonyms", "Replicas", "Batches", "Records", "Headers"}
)

// mismatch is a field that differs between two replies.
type mismatch struct{ field, kafka, tarn string }

// comparison walks Kafka's reply and one Tarn's together.
type comparison struct {
	ids    idMap
	prefix string    // Of the scenario's names. Other scenarios' things are left out of lists.
	began  time.Time // Any time since then counts as "now".
	found  []mismatch
}

// replies compares two replies. Nil stands for a connection that was closed instead.
func (c *comparison) replies(kafka, tarn kmsg.Response) []mismatch {
	if kafka == nil || tarn == nil {
		state := map[bool]string{true: "closed", false: "answered"}
		c.note("connection", state[kafka == nil], state[tarn == nil])
	} else {
		c.values("", "", reflect.ValueOf(kafka), reflect.ValueOf(tarn))
	}
	return c.found
}

func (c *comparison) note(path, kafka, tarn string) {
	if kafka != tarn {
		short := strings.NewReplacer(c.prefix, "").Replace
		c.found = append(c.found, mismatch{short(strings.TrimPrefix(path, ".")), short(kafka), short(tarn)})
	}
}

func (c *comparison) values(path, field string, kafka, tarn reflect.Value) {
	switch kind := kafka.Kind(); {
	case (field == "RecordBatches" || field == "Records" && !isList(kafka)) && !kafka.IsNil() && !tarn.IsNil():
		ours := c.withoutSerials(path, decodeBatches(tarn.Bytes()))
		c.values(path, "Batches", reflect.ValueOf(decodeBatches(kafka.Bytes())), reflect.ValueOf(ours))
	case slices.Contains(prose, field), (kind == reflect.Pointer || kind == reflect.Slice) && (kafka.IsNil() || tarn.IsNil()) && !isList(kafka):
		c.note(path, c.show(field, kafka), c.show(field, tarn))
	case kind == reflect.Pointer:
		c.values(path, field, kafka.Elem(), tarn.Elem())
	case kind == reflect.Struct:
		c.structs(path, kafka, tarn)
	case isList(kafka):
		c.lists(path, field, kafka, tarn)
	default:
		theirs, isID := idIn(field, kafka)
		ours, isAlsoID := idIn(field, tarn)
		if !isID || !isAlsoID {
			c.note(path, c.show(field, kafka), c.show(field, tarn))
		} else if !c.ids.pair(theirs, ours) {
			c.note(path, "an id", "another id")
		}
	}
}

func isList(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8
}

// structs stops at error codes that differ, since the other fields follow from them.
func (c *comparison) structs(path string, kafka, tarn reflect.Value) {
	if code := kafka.FieldByName("ErrorCode"); code.IsValid() && code.Int() != tarn.FieldByName("ErrorCode").Int() {
		c.values(path+".ErrorCode", "ErrorCode", code, tarn.FieldByName("ErrorCode"))
		return
	}
	if p, is := kafka.Interface().(kmsg.FetchResponseTopicPartition); is {
		kafka = reflect.ValueOf(c.withoutIdleAborts(path, p, tarn.Interface().(kmsg.FetchResponseTopicPartition)))
	}
	for i := range kafka.NumField() {
		switch name := kafka.Type().Field(i).Name; name {
		case "UnknownTags":
			c.note(path+"."+name, fmt.Sprint(kafka.Field(i)), fmt.Sprint(tarn.Field(i)))
		default:
			c.values(path+"."+name, name, kafka.Field(i), tarn.Field(i))
		}
	}
}

// withoutIdleAborts notes, under a name of their own, the aborted transactions that only Kafka lists
// and that have no record in the reply. So those can be allowed without allowing any that matter.
func (c *comparison) withoutIdleAborts(path string, kafka, tarn kmsg.FetchResponseTopicPartition) kmsg.FetchResponseTopicPartition {
	type aborted = kmsg.FetchResponseTopicPartitionAbortedTransaction
	batches := decodeBatches(kafka.RecordBatches)
	kafka.AbortedTransactions = slices.DeleteFunc(slices.Clone(kafka.AbortedTransactions), func(theirs aborted) bool {
		first := slices.IndexFunc(batches, func(b decodedBatch) bool {
			return b.ProducerID == theirs.ProducerID && b.FirstOffset >= theirs.FirstOffset
		})
		if first >= 0 && batches[first].Attributes&control == 0 ||
			slices.ContainsFunc(tarn.AbortedTransactions, func(ours aborted) bool { return ours.FirstOffset == theirs.FirstOffset }) {
			return false
		}
		c.note(path+".AbortedTransactions", "one without records", "absent")
		return true
	})
	return kafka
}

// withoutSerials notes, under a name of its own, what follows Kafka's fields in the value of a commit marker. So that can be
// allowed while the rest of the marker is compared.
func (c *comparison) withoutSerials(path string, batches []decodedBatch) []decodedBatch {
	const kafkaBytes, serialBytes = 6, 12
	for _, b := range batches {
		if b.Attributes&control != 0 && len(b.Records) == 1 && len(b.Records[0].Value) == kafkaBytes+serialBytes {
			c.note(path+".MarkerSerial", "absent", "present")
			b.Records[0].Value = b.Records[0].Value[:kafkaBytes]
			b.Records[0].Length -= serialBytes
		}
	}
	return batches
}

func (c *comparison) lists(path, field string, kafka, tarn reflect.Value) {
	theirs, ours := c.index(field, kafka, c.ids.toTarn, false), c.index(field, tarn, c.ids.toKafka, true)
	if kafka.Len() == 0 && tarn.Len() == 0 {
		c.note(path, c.show(field, kafka), c.show(field, tarn))
	}
	for _, key := range slices.Sorted(maps.Keys(theirs)) {
		if element, both := ours[key]; both {
			c.values(path+"["+key+"]", "", theirs[key], element)
		} else {
			c.note(path+"["+key+"]", "present", "absent")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		if _, both := theirs[key]; !both {
			c.note(path+"["+key+"]", "absent", "present")
		}
	}
}

// index gives each element of a list a key that is the same in both replies.
func (c *comparison) index(field string, list reflect.Value, paired map[id]id, ofTarn bool) map[string]reflect.Value {
	elements := map[string]reflect.Value{}
	for i := range list.Len() {
		key := fmt.Sprint(i)
		if !slices.Contains(ordered, field) {
			key = keyOf("", list.Index(i), paired, ofTarn)
		}
		if strings.Contains(key, namespace) && !strings.Contains(key, c.prefix) {
			continue
		}
		for elements[key].IsValid() {
			key += "'"
		}
		elements[key] = list.Index(i)
	}
	return elements
}

func keyOf(field string, v reflect.Value, paired map[id]id, ofTarn bool) string {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Invalid, reflect.Array:
		if !v.IsValid() || v.IsZero() {
			return ""
		}
	case reflect.Slice:
		var parts []string
		for i := range v.Len() {
			parts = append(parts, keyOf("", v.Index(i), paired, ofTarn))
		}
		return strings.Join(slices.Sorted(slices.Values(parts)), "+")
	case reflect.Struct:
		switch element := v.Interface().(type) {
		case kmsg.ApiVersionsResponseApiKey:
			return kmsg.NameForKey(element.ApiKey)
		case kmsg.DescribeACLsResponseResource:
			return fmt.Sprint(element.ResourceType, " ", element.ResourcePatternType, " ", element.ResourceName)
		case kmsg.DescribeACLsResponseResourceACL:
			return fmt.Sprint(element.Principal, " ", element.Host, " ", element.Operation, " ", element.PermissionType)
		case kmsg.DeleteACLsResponseResultMatchingACL:
			return fmt.Sprint(element.ResourceType, " ", element.ResourcePatternType, " ", element.ResourceName, " ",
				element.Principal, " ", element.Host, " ", element.Operation, " ", element.PermissionType)
		case kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint:
			return element.UserEndpoint.Host
		case kmsg.ListConfigResourcesResponseConfigResource:
			return fmt.Sprint(element.Type, " ", element.Name)
		}
		for _, name := range keyFields {
			if f := v.FieldByName(name); f.IsValid() && keyOf(name, f, paired, ofTarn) != "" {
				return keyOf(name, f, paired, ofTarn)
			}
		}
		return ""
	}
	own, isID := idIn(field, v)
	switch other, known := paired[own]; {
	case isID && !known:
		return "new"
	case isID && ofTarn:
		own = other
	case !isID:
		own.value = v.Interface()
	}
	return strings.NewReplacer("[", "", "]", "").Replace(fmt.Sprint(own.value))
}

// show writes a value as docs/contributing/allowances.md does.
func (c *comparison) show(field string, v reflect.Value) string {
	if (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil() {
		return map[bool]string{true: "absent", false: "null"}[slices.Contains(prose, field)]
	}
	v = reflect.Indirect(v)
	_, isID := idIn(field, v)
	switch {
	case slices.Contains(prose, field):
		return map[bool]string{true: "absent", false: "present"}[v.Len() == 0]
	case isID:
		return "an id"
	case strings.HasSuffix(field, "ErrorCode") && v.Int() == 0:
		return "NONE"
	case strings.HasSuffix(field, "ErrorCode"):
		return kerr.TypedErrorForCode(int16(v.Int())).Message
	case slices.Contains(gauges, field) && v.Int() > 0:
		return "known"
	case strings.Contains(field, "Time") && v.CanInt() && v.Int() >= c.began.UnixMilli() && v.Int() <= time.Now().UnixMilli():
		return "now"
	case v.Kind() == reflect.Struct:
		return "present"
	case v.Kind() == reflect.Array && v.IsZero():
		return "zero"
	case (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.Len() == 0:
		return "empty"
	case v.Kind() == reflect.Slice:
		return fmt.Sprintf("%q", v.Interface())
	}
	return fmt.Sprint(v.Interface())
}

// control is the attribute of a marker.
const control = 32

// decodedBatch is a fetched batch, less what depends on its ids and on how it was compressed.
type decodedBatch struct {
	FirstOffset, ProducerID, FirstTimestamp, MaxTimestamp int64
	LeaderEpoch, LastOffsetDelta, FirstSequence           int32
	Attributes, ProducerEpoch                             int16
	Intact                                                bool
	Records                                               []kmsg.Record
}

// decodeBatches drops a last batch that is cut short, as clients do.
func decodeBatches(data []byte) (batches []decodedBatch) {
	for len(data) >= headerBytes {
		size := lengthAt + 4 + int(binary.BigEndian.Uint32(data[lengthAt:]))
		var b kmsg.RecordBatch
		if size > len(data) || b.ReadFrom(data[:size]) != nil {
			break
		}
		plain, err := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&7))
		decoded := decodedBatch{
			b.FirstOffset, b.ProducerID, b.FirstTimestamp, b.MaxTimestamp, b.PartitionLeaderEpoch, b.LastOffsetDelta, b.FirstSequence,
			b.Attributes, b.ProducerEpoch, err == nil && uint32(b.CRC) == checksum(data[:size]), make([]kmsg.Record, b.NumRecords),
		}
		for i := range decoded.Records {
			length, n := binary.Varint(plain)
			end := min(max(n+int(length), 0), len(plain))
			decoded.Intact = decoded.Records[i].ReadFrom(plain[:end]) == nil && decoded.Intact
			plain = plain[end:]
		}
		batches, data = append(batches, decoded), data[size:]
	}
	return batches
}
