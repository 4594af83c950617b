package mirror

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// trialTimeout leaves a request that starts a mirror the time to say what went wrong.
const trialTimeout = 8 * time.Second

// Alter does what an operator asks of a mirror. See mirror.Resource for the form of the edit.
func (m *Mirrors) Alter(ctx context.Context, edit plan.ConfigEdit) error {
	if len(edit.Changes) != 1 || edit.Changes[0].Value == nil || edit.Replace || edit.ValidateOnly {
		return refusal.New(kerr.InvalidRequest, "a mirror has no configs: manage it with `tarn mirror`")
	}
	action, text := edit.Changes[0].Key, *edit.Changes[0].Value
	if len(text) > mirror.MaxSpecBytes {
		return refusal.New(kerr.InvalidRequest, "a mirror's settings may take %d bytes, certificates included", mirror.MaxSpecBytes)
	}
	var spec metadata.MirrorSpec
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&spec); err != nil {
		return refusal.New(kerr.InvalidRequest, "the mirror's settings cannot be read: %v", err)
	}
	if err := m.Node.View().Require(metadata.Format2, "a mirror"); err != nil {
		return err
	}
	if action == mirror.StartAction {
		return m.start(ctx, edit.Name, spec)
	}
	if spec.BytesPerSecond != 0 {
		if err := mirror.CheckRate(spec.BytesPerSecond); err != nil {
			return err
		}
	}
	_, err := m.Node.Propose(ctx, &metadata.SteerMirror{Name: edit.Name, Action: metadata.MirrorAction(action), BytesPerSecond: spec.BytesPerSecond})
	return err
}

// start tries the source first, so that a mistake in the settings is refused and leaves nothing behind.
func (m *Mirrors) start(ctx context.Context, name string, spec metadata.MirrorSpec) error {
	if err := mirror.CheckSpec(name, spec); err != nil {
		return err
	}
	view := m.Node.View()
	if spec.Diskless {
		if err := view.RequireStores("a diskless mirror"); err != nil {
			return err
		}
	}
	if spec.ACLs && !m.HasACLs {
		return refusal.New(kerr.SecurityDisabled, "the source's ACLs would not be enforced here: set authorizer.class.name on the brokers")
	}
	trial, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	cluster, err := m.try(trial, name, spec)
	if err != nil {
		return refusal.New(kerr.InvalidConfig, "%v", err)
	}
	if cluster.ID == m.Node.ClusterID() {
		return refusal.New(kerr.InvalidConfig, "the source is this cluster itself")
	}
	if err := checkTopics(view.Image, name, spec, cluster); err != nil {
		return err
	}
	_, err = m.Node.Propose(ctx, &metadata.StartMirror{Name: name, Spec: spec, SourceCluster: cluster.ID})
	return err
}

// checkTopics refuses patterns that would not give the mirror the topics which they seem to.
func checkTopics(image *metadata.Image, name string, spec metadata.MirrorSpec, cluster source.Cluster) error {
	selection, err := mirror.Select(spec)
	if err != nil {
		return err
	}
	wanted, taken := sortTopics(image, name, selection, cluster)
	if len(taken) > 0 {
		return refusal.New(kerr.TopicAlreadyExists, "%s", describeTaken(taken))
	}
	for _, topic := range image.TopicsOfMirror(name) {
		if !selection.Takes(topic.Name) {
			return refusal.New(kerr.InvalidRequest, "the mirror has a copy of %q, which these patterns leave out: delete that first", topic.Name)
		}
	}
	for topic := range cluster.Topics {
		if len(wanted) == 0 && selection.Takes(topic) && image.Topic(topic) != nil {
			return refusal.New(kerr.TopicAlreadyExists, "every topic that matches, such as %q, has been copied by another mirror", topic)
		}
	}
	return nil
}

func (m *Mirrors) try(ctx context.Context, name string, spec metadata.MirrorSpec) (source.Cluster, error) {
	from, err := source.Open(name, spec, m.Dial)
	if err != nil {
		return source.Cluster{}, err
	}
	defer from.Close()
	cluster, err := from.Describe(ctx, nil)
	if err == nil && spec.ACLs {
		_, err = from.ACLs(ctx)
	}
	if err == nil && spec.Quotas {
		_, err = from.Quotas(ctx)
	}
	return cluster, err
}

// Describe returns the status of a mirror, or of all for the empty name. See mirror.Resource.
func (*Mirrors) Describe(image *metadata.Image, name string) (described []settings.Description, _ error) {
	var statuses []mirror.Status
	if name == "" {
		statuses = mirror.Statuses(image, time.Now())
	} else {
		m, err := image.FindMirror(name)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, mirror.StatusOf(image, m, time.Now()))
	}
	for _, status := range statuses {
		text, err := json.Marshal(status)
		if err != nil {
			return nil, err
		}
		described = append(described, settings.Description{
			Name: status.Name, Value: new(string(text)), Source: kmsg.ConfigSourceDefaultConfig, Type: kmsg.ConfigTypeString, ReadOnly: true,
		})
	}
	return described, nil
}
