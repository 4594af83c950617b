package quorum

import (
	"errors"
	"fmt"
	"time"
)

// consentRetryPause is the time between two questions to a Config.MayForm that has no answer yet.
const consentRetryPause = time.Second

// consent remembers what Config.MayForm has said.
type consent struct {
	askedAt time.Time
	answer  error
}

// objection returns why this node would not have a new cluster form, or nil. Where a node that is not
// empty has answered, the question does not arise.
func (c *consent) objection(q *Quorum, s survey) error {
	self := s[q.config.Node]
	if q.config.MayForm == nil || !self.Controller || !s.allEmpty() {
		return nil
	}
	undecided := c.answer != nil && !errors.Is(c.answer, ErrMustNotForm)
	if c.askedAt.IsZero() || undecided && time.Since(c.askedAt) >= consentRetryPause {
		c.answer = q.config.MayForm(q.ctx)
		c.askedAt = time.Now()
	}
	return c.answer
}

// explainObjection says what a node is waiting for that would not have a new cluster form.
func (k *keeper) explainObjection(s survey, objection error) string {
	if errors.Is(objection, ErrMustNotForm) {
		return fmt.Sprintf("%s. If they are empty too: %v", k.explain(s), objection)
	}
	return objection.Error()
}
