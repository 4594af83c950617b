package persistent

import "github.com/tidwall/btree"

// degree gives a node of the tree up to 31 items. A change copies one node on each level.
const degree = 16

// tree hides the library's generic types from the packages that use maps. Go compiles a generic type anew, for
// each set of type arguments, in every package that can reach it. For these that takes seconds a package.
type tree interface {
	size() int
	get(Rank) any // Nil if there is no such item.
	set(Rank, any)
	delete(Rank)
	scan(visit func(item any) bool)
	// snapshot returns a copy, and counts as a change: from then on the tree copies the nodes that it changes.
	snapshot() tree
	// branch returns a copy of a tree that never changes. Many goroutines may call it at once.
	branch() tree
}

type rankedItem struct {
	rank Rank
	item any
}

func sortsBefore(a, b rankedItem) bool {
	for i := range a.rank.Numbers {
		if a.rank.Numbers[i] != b.rank.Numbers[i] {
			return a.rank.Numbers[i] < b.rank.Numbers[i]
		}
	}
	return a.rank.Text < b.rank.Text
}

type bTree struct{ items *btree.BTreeG[rankedItem] }

// newTree is not inlined, as that would show its callers the library's types.
//
//go:noinline
func newTree() tree {
	return bTree{btree.NewBTreeGOptions(sortsBefore, btree.Options{Degree: degree, NoLocks: true})}
}

func (t bTree) size() int { return t.items.Len() }

func (t bTree) get(rank Rank) any {
	found, _ := t.items.Get(rankedItem{rank: rank})
	return found.item
}

func (t bTree) set(rank Rank, item any) { t.items.Set(rankedItem{rank, item}) }

func (t bTree) delete(rank Rank) { t.items.Delete(rankedItem{rank: rank}) }

func (t bTree) scan(visit func(any) bool) {
	t.items.Scan(func(r rankedItem) bool { return visit(r.item) })
}

func (t bTree) snapshot() tree { return bTree{t.items.Copy()} }

func (t bTree) branch() tree {
	header := *t.items // Copy writes to the tree that it is called on.
	return bTree{header.Copy()}
}
