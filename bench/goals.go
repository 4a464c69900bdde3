package main

import (
	"fmt"
	"os"
	"text/tabwriter"
)

// goal is a figure that we hold ourselves to, as a ratio to a peer's.
type goal struct {
	work, unit string
	peer, ours float64
	// must is the ratio to reach. With atLeast, a higher one is better.
	must    float64
	atLeast bool
	// mebibytes is the peak memory, for a goal that has mostMebibytes.
	mebibytes, mostMebibytes float64
}

// goals are those that the benchmarks so far have measured.
var goals []goal

func (g *goal) met() bool {
	if g.atLeast {
		return g.ours/g.peer >= g.must
	}
	return g.ours/g.peer <= g.must && g.mebibytes <= g.mostMebibytes
}

func printGoals() {
	if len(goals) == 0 {
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nWork\tPeer\tRunstitch\tGoal\tMet")
	for _, g := range goals {
		measured, wanted := fmt.Sprintf("%.2fx", g.ours/g.peer), fmt.Sprintf("%gx", g.must)
		if g.mostMebibytes > 0 {
			measured += fmt.Sprintf(", in %.0f MiB", g.mebibytes)
			wanted += fmt.Sprintf(", in %.0f MiB", g.mostMebibytes)
		}
		met := "no"
		if g.met() {
			met = "yes"
		}
		fmt.Fprintf(table, "%s\t%.1f %s\t%s\t%s\t%s\n", g.work, g.peer, g.unit, measured, wanted, met)
	}
	check(table.Flush())
}
