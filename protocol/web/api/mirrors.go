package api

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/mirror"
)

type mirrorsAnswer struct {
	Time    time.Time       `json:"time"`
	Mirrors []mirror.Status `json:"mirrors"`
}

// mirrors gives each mirror's status. Its own figures count all its topics, even those that the caller may not see.
func (c call) mirrors() (any, error) {
	if err := c.caller.OnCluster(acl.Describe); err != nil {
		return nil, err
	}
	now := time.Now()
	statuses := mirror.Statuses(c.view.Image, now)
	for i, status := range statuses {
		statuses[i].Topics = slices.DeleteFunc(status.Topics, func(topic mirror.TopicStatus) bool { return !c.maySee(topic.Name) })
	}
	return mirrorsAnswer{Time: now.UTC(), Mirrors: statuses}, nil
}
