package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// test/e2e shows, for each request, that its rule keeps a stranger out.
func TestEveryRequestHasAnAuthorizationRule(t *testing.T) {
	for key, a := range apis {
		if a != nil {
			assert.NotNil(t, a.rule, "%s needs a rule", kmsg.Key(key).Name())
		}
	}
}
