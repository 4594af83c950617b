package decode

import "github.com/tarnlog/tarn/compaction/lake/decode/tape"

// fieldLister names the fields of rows, and gives the same list for as long as those are the same.
type fieldLister struct {
	names    []string // Of the last row's members, and then of its declared fields.
	members  int
	declared *tape.Type
}

// of returns the names of a struct's members and of its declared fields. A name may be there twice.
func (l *fieldLister) of(row tape.Value) []string {
	if l.fits(row) {
		return l.names
	}
	l.names, l.declared = nil, row.Type
	for at := row.At + 1; at < int(row.Token().End); at = int(row.Tokens[at].End) {
		l.names = append(l.names, string(row.Tokens[at].Key))
	}
	l.members = len(l.names)
	if row.Type != nil {
		for _, field := range row.Type.Fields {
			l.names = append(l.names, field.Name)
		}
	}
	return l.names
}

func (l *fieldLister) fits(row tape.Value) bool {
	n := 0
	for at := row.At + 1; at < int(row.Token().End); at = int(row.Tokens[at].End) {
		if n == l.members || l.names[n] != string(row.Tokens[at].Key) {
			return false
		}
		n++
	}
	return n == l.members && row.Type == l.declared
}
