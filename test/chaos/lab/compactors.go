package lab

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

const compactors, firstCompactorID = 2, 101

// Members returns the brokers and the compactors.
func (l *Lab) Members() []*Node { return slices.Concat(l.Nodes, l.Compactors) }

// derive returns a node with a broker's settings, but its own id, disk, ports and store proxy.
func (l *Lab) derive(id int, command string) (*Node, error) {
	n := l.newNode(id, command)
	n.settings = maps.Clone(l.Nodes[Brokers-1].settings)
	for _, key := range []string{"process.roles", "listeners", "advertised.listeners", "inter.broker.listener.name"} {
		delete(n.settings, key)
	}
	store, err := l.Store.settingsFor(id)
	maps.Copy(n.settings, store)
	maps.Copy(n.settings, map[string]string{"node.id": fmt.Sprint(id), "tarn.http.listen": n.http})
	return n, errors.Join(err, n.prepareVolume())
}

func (l *Lab) addCompactors() error {
	for i := range compactors {
		n, err := l.derive(firstCompactorID+i, "compactor")
		if l.Compactors = append(l.Compactors, n); err != nil {
			return err
		}
	}
	return nil
}
