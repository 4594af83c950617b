package table

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestAColumnThatAnOwnerAddsIsNotFoldedAway(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"ID":"a","n":1}`, `{"id":"b"}`)
	text := arrow.BinaryTypes.String
	r.appendAsFormat1([]arrow.Field{optional("id_2", text), optional("id", text)}, `{"_offset":9,"id_2":"c","id":"own"}`)
	r.commitEach(`{"id":"d","n":0.5}`)
	r.requireValues("ID_1 utf8, n float64, id_2 utf8, id utf8",
		`[{"ID_1":"a","n":1},{"id_2":"b"},{"id_2":"d","n":0.5},{"id_2":"c","id":"own"}]`)
}
