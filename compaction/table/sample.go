package table

import "github.com/tarnlog/tarn/compaction/decode"

// origin describes the topic to the decoder of its values.
func (s Source) origin() decode.Topic { return decode.Topic{Name: s.Topic} }
