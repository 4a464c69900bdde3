package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// totalsFromServer asks the API of a running collector, which has the index in memory.
// It reads as many pages of groups as the query's limit needs.
func totalsFromServer(ctx context.Context, server string, query record.TotalsQuery) (*record.Totals, error) {
	base, err := url.Parse(server)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--server must be the URL of the pages, such as http://127.0.0.1:4381")
	}
	address, values := base.JoinPath("api/v1/totals"), query.Values()
	if query.GroupBy != "" {
		values.Set("group_by", string(query.GroupBy))
	}
	var totals *record.Totals
	for wanted := query.Limit; ; {
		values.Set("limit", strconv.Itoa(min(wanted, record.MaxLimit)))
		address.RawQuery = values.Encode()
		page, err := getTotals(ctx, address)
		if err != nil {
			return nil, fmt.Errorf("asking %s: %w", base.Redacted(), err)
		}
		if totals == nil {
			totals = page
		} else {
			totals.Groups, totals.Next = append(totals.Groups, page.Groups...), page.Next
		}
		wanted -= len(page.Groups)
		if wanted <= 0 || page.Next == "" || len(page.Groups) == 0 {
			return totals, nil
		}
		values.Set("cursor", string(page.Next))
	}
}

func getTotals(ctx context.Context, address *url.URL) (*record.Totals, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, content.WithoutURL(err)
	}
	defer response.Body.Close()
	var answer struct {
		record.Totals
		Error string `json:"error"`
	}
	err = json.UnmarshalRead(response.Body, &answer, event.JSONOptions)
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("it answered %d: %q", response.StatusCode, cmp.Or(answer.Error, http.StatusText(response.StatusCode)))
	case err != nil:
		return nil, fmt.Errorf("its answer is not that of Runstitch's API: %w", err)
	case answer.BucketMS == 0:
		return nil, errors.New("its answer is not that of Runstitch's API")
	}
	return &answer.Totals, nil
}
