package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/terminal"
	"github.com/runstitch/runstitch/internal/record"
)

func newTotalsCommand() *cobra.Command {
	var (
		store         storeFlags
		asJSON, asCSV bool
		limit         int
		server        string
		flags         = newQueryFlags(record.ParseTotalsQuery)
	)
	cmd := &cobra.Command{
		Use:   "totals",
		Short: "Add up stored runs: how they ended, and what they cost",
		Long: `Totals adds up the runs that the filters match, and with --group-by also each
group of them, the costliest first. It works whether or not serve is running.`,
		Example: `  runstitch totals --from 7d --group-by model
  runstitch totals --agent support-chat --group-by tag.version    did a change make things worse?
  runstitch totals --from 2027-01-01 --to 2027-02-01 --group-by user --csv > january.csv`,
		Args: noArgs("--group-by agent or --from 7d"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			query, err := record.ParseTotalsQuery(flags.values, time.Now())
			if err != nil {
				return err
			}
			if limit < 0 {
				return errors.New("--limit cannot be negative; 0 shows all")
			}
			// A program that adds the groups up must get all of them.
			query.Limit = limit
			if limit == 0 || (asJSON || asCSV) && !cmd.Flags().Changed("limit") {
				query.Limit = math.MaxInt32
			}
			if !asJSON {
				query.Detail = record.WithoutTools
			}
			var totals *record.Totals
			if cmd.Flags().Changed("server") {
				totals, err = totalsFromServer(cmd.Context(), server, query)
			} else {
				totals, err = totalsFromStore(cmd, &store, query)
			}
			if err != nil {
				return err
			}
			switch out := terminal.NewPrinter(cmd.OutOrStdout()); {
			case asJSON:
				return out.JSON(totals)
			case asCSV:
				return out.TotalsCSV(totals, query.GroupBy)
			case totals.Runs == 0:
				cmd.PrintErrln("No runs were found.")
			default:
				err = out.Totals(totals, query.GroupBy)
			}
			if len(totals.Groups) < totals.GroupCount {
				cmd.PrintErrf("These are the first %d of %d groups. --limit 0 shows all.\n", len(totals.Groups), totals.GroupCount)
			}
			return err
		},
	}
	cmd.Flags().SortFlags = false
	flags.add(cmd, "group-by", "NAME", fmt.Sprint("add up each value of tag.NAME, or of one of ", record.Groupings))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the totals as JSON, with their course over time and their tools")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print one row for each group, for a spreadsheet")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.Flags().IntVarP(&limit, "limit", "n", record.DefaultLimit, "show at most `N` groups in the table; 0 shows all")
	flags.addFilters(cmd)
	store.addTo(cmd)
	cmd.Flags().StringVar(&server, "server", "", "ask the serve whose pages are at this `URL`, which is quicker with very many runs")
	cmd.MarkFlagsMutuallyExclusive("server", "data", "postgres")
	return cmd
}

func totalsFromStore(cmd *cobra.Command, store *storeFlags, query record.TotalsQuery) (*record.Totals, error) {
	reader, err := store.open(cmd)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Totals(cmd.Context(), query)
}
