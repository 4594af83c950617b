// Package tape is the form that a record's value takes between its parser and the table's columns:
// a flat list of tokens, each container followed by its members. It is reused from one record to
// the next, and its tokens may point into the record's bytes.
package tape

// Kind is the type of a token or of a column.
type Kind uint8

// The kinds. Unless said otherwise, a token's value is in Int.
const (
	Null        Kind = iota
	Bool             // 0 or 1.
	Int              // 32 bits.
	Long             // 64 bits.
	Float            // The bits of a float64 that a float32 holds.
	Double           // The bits of a float64.
	Decimal          // Bytes: the unscaled value, in 16 little-endian bytes. Int: the scale.
	Date             // Days since 1970.
	Time             // Microseconds since midnight.
	Timestamp        // Microseconds since 1970, on a local clock.
	TimestampTz      // Microseconds since 1970 UTC.
	UUID             // Bytes: 16.
	String           // Bytes: valid UTF-8.
	Binary           // Bytes.
	Number           // Bytes: a JSON number, as it was written. No column has this kind.
	JSON             // Bytes: JSON text.
	Unfit            // Bytes: the JSON text of a value that its declared type cannot hold. No column has this kind.
	Struct           // Members have a Key.
	List             // Members have none.
	Map              // Keys and values alternate; Len counts the pairs.
)

var kindNames = [...]string{
	"null", "boolean", "int", "long", "float", "double", "decimal", "date", "time", "timestamp",
	"timestamptz", "uuid", "string", "binary", "number", "json", "unfit", "struct", "list", "map",
}

// String returns Iceberg's name for the kind, where it has one.
func (k Kind) String() string { return kindNames[k] }

// MaxNesting is how deep a record may nest. It bounds the stack of whatever walks a tape.
const MaxNesting = 500

// MaxTokens is how many values a record may hold. It bounds a tape's memory, as a compressed batch
// can hide a value in each of many millions of bytes.
const MaxTokens = 1 << 21

// Token is one value.
type Token struct {
	Key   []byte // The name of a struct's member.
	Bytes []byte
	Int   int64
	End   int32 // The index of the token after this one's last member.
	Len   int32 // The number of members.
	Field int32 // Where a schema declares the struct: this member's index in Type.Fields.
	Nanos int16 // What a timestamp has past the microsecond.
	Kind  Kind
	Blank bool // JSON that shows no type: a null, or a container with nothing but blanks in it.
	// Rewritten says that the token has been made ready for its column, which must not happen twice.
	Rewritten bool
	// IsWrapper says that Wrap made the struct.
	IsWrapper bool
}

// Tape is one record's value. Its first token is the whole.
type Tape []Token

// Add appends a token, and returns its index. A container is then finished with Close.
func (t *Tape) Add(token Token) int {
	at := len(*t)
	token.End = int32(at + 1)
	*t = append(*t, token)
	return at
}

// Close ends the container at an index.
func (t Tape) Close(at, members int) {
	t[at].End, t[at].Len = int32(len(t)), int32(members)
}

// Type is a type that a schema declares. It may contain itself, and is never changed once built.
type Type struct {
	Kind             Kind
	Name             string  // Of a struct, if its schema gives one.
	Precision, Scale int32   // Of a decimal.
	Fields           []Field // Of a struct.
	Key              *Type   // Of a map.
	Element          *Type   // Of a list, or a map's values.

	// Logical says what the values stand for, if they are sent as a plainer type than that. The Kind of such
	// a type is JSON if they may be sent as any JSON value.
	Logical *Logical
	// IsWrapper says that the struct was made by WrapType.
	IsWrapper bool

	// The rest is for reading plain JSON as this type.

	UnitMicros int64  // What a time counts in, if it may be a number.
	Branch     string // The name that Avro's JSON puts round an optional value.
	IsChoice   bool   // The struct stands for a value of any one of its fields.
}

// Logical is a type whose values are sent as those of another.
type Logical struct {
	Type *Type // A scalar.
	// Read returns the token that a value, which is not null, stands for. It reports false if there is none.
	Read func(sent Value, scratch *Scratch) (Token, bool)
}

// Field is a member of a declared struct.
type Field struct {
	Name     string
	Aliases  []string // Its earlier names.
	JSONName string   // Another name that JSON may give it.
	Type     *Type
	Rare     bool // It gets a column only once it has a value.
	// Number is what Protobuf knows it by, whatever its name.
	Number int32
	// Default is the value that it has in records from before it was added. It is empty if that is null or unknown.
	Default Tape
}
