package index

import "github.com/runstitch/runstitch/internal/record"

// members are some rows of a block, each with a group that it is in.
type members struct {
	postings
	// columns have the figures of the members, at their positions. Each has length values.
	columns []column
	length  int
	// distinct has each of the positions once.
	distinct []int32
	// end is above every id.
	end int
}

// eachMembers passes on the selected rows that have a value, and then those that have none.
func (g *grouping) eachMembers(take func(*members)) {
	b, m := g.block, &g.members
	t := b.tableOf(g.dimension)
	known := g.dictionary.idsOf(t)
	m.end = known.end
	if t != noTable {
		m.take(t, g.rows(), known.ids)
		if g.dimension == record.ByModel {
			// A model's group is charged only what that model spent.
			m.columns, m.length, m.distinct = t.measures, t.postings, m.positions
		} else {
			m.positions, m.rows = m.rows, m.positions
			m.columns, m.length, m.distinct = b.figures(), b.rows, g.rows()
		}
		take(m)
	}
	rest := g.selected
	rest.subtract(&t.labelled)
	if !rest.isEmpty() {
		m.positions = rest.appendTo(m.positions[:0])
		m.columns, m.length, m.distinct, m.ids = b.figures(), b.rows, m.positions, extend(m.ids[:0], len(m.positions))
		take(m)
	}
}

// keep drops the members that have no place, and puts the others' places in m.ids.
func (m *members) keep(places []int32) {
	// It writes each and counts only those it wants, since a branch on random data would cost more.
	n, ids, positions := 0, m.ids, m.positions[:len(m.ids)]
	for i, id := range ids {
		place := places[id]
		ids[n], positions[n] = place-1, positions[i]
		n += countIf(place != 0)
	}
	m.ids, m.positions = ids[:n], positions[:n]
	if n <= len(m.distinct) { // A position twice is then less work than all of them once.
		m.distinct = m.positions
	}
}
