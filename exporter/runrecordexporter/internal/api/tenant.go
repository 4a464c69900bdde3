package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/runstitch/runstitch/internal/access"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/record"
)

// Records is what the API serves.
type Records interface {
	record.Reader
	// Delete removes runs, each of which is named in full.
	Delete(ctx context.Context, keys []record.Key) error
	// Stop ends a run wherever it is held. The run is named in full.
	Stop(ctx context.Context, run *record.Row) (control.StopResult, error)
}

type tenantKey struct{}

// Confine returns records that show each request only its own tenant's runs, and
// the middleware that every such request must pass. With no tenants, all is shown.
func Confine(records Records, config access.TenantConfig) (Records, func(http.Handler) http.Handler) {
	if !config.Enabled() {
		return records, func(next http.Handler) http.Handler { return next }
	}
	return confined{confinedLister{records}, records}, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tenant, err := config.FromRequest(r)
			if err != nil {
				writeError(w, http.StatusForbidden, err.Error())
				return
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tenantKey{}, tenant)))
		})
	}
}

// confined answers a question about another tenant as if that had no runs.
type confined struct {
	confinedLister
	all Records
}

type confinedLister struct{ all record.Lister }

var errNoTenant = errors.New("the request has no tenant")

// confine sets the tenant that a request asked for to its own, and reports
// whether that is what it asked for.
func confine(ctx context.Context, asked *string) (own bool, err error) {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	if tenant == "" {
		return false, errNoTenant
	}
	own, *asked = *asked == "" || *asked == tenant, tenant
	return own, nil
}

func (c confined) Snapshot(ctx context.Context, use func(record.Lister) error) error {
	return c.all.Snapshot(ctx, func(all record.Lister) error { return use(confinedLister{all}) })
}

func (c confinedLister) List(ctx context.Context, q record.Query) (*record.Page, error) {
	if own, err := confine(ctx, &q.Tenant); !own {
		return &record.Page{}, err
	}
	return c.all.List(ctx, q)
}

func (c confined) Get(ctx context.Context, key record.Key) (*record.Record, error) {
	if own, err := confine(ctx, &key.Tenant); !own {
		return nil, errors.Join(record.ErrNotFound, err)
	}
	return c.all.Get(ctx, key)
}

func (c confinedLister) Totals(ctx context.Context, q record.TotalsQuery) (*record.Totals, error) {
	if own, err := confine(ctx, &q.Tenant); !own {
		return &record.Totals{}, err
	}
	return c.all.Totals(ctx, q)
}

func (c confined) Delete(ctx context.Context, keys []record.Key) error {
	for i := range keys {
		if own, err := confine(ctx, &keys[i].Tenant); !own {
			return errors.Join(record.ErrNotFound, err)
		}
	}
	return c.all.Delete(ctx, keys)
}

func (c confined) Stop(ctx context.Context, run *record.Row) (control.StopResult, error) {
	asked := *run
	if own, err := confine(ctx, (*string)(&asked.Tenant)); !own {
		return control.StopNotFound, errors.Join(record.ErrNotFound, err)
	}
	return c.all.Stop(ctx, &asked)
}
