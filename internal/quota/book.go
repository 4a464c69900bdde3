package quota

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Book has the use of all allowances. It is safe for concurrent use.
type Book struct {
	// quotas can be read without a lock, and are replaced under mu.
	quotas atomic.Pointer[[]Quota]

	// sharing is held for all of a Share, and is taken before mu.
	sharing sync.Mutex

	// mu guards all below.
	mu sync.Mutex
	// warningLevel returns the least use at which a limit is approaching.
	warningLevel func(limit int64) int64
	// tables include those whose quotas were taken out of the config. They keep their
	// use until their period ends, in case a quota is put back.
	tables []*table
	// replica names this collector's rows in a fleet's database.
	replica      string
	replicaSaved bool
	// cursor is only replaced under mu. Share changes it.
	cursor Cursor
	// expired are the saved keys of past periods, which Save deletes a few at a time.
	expired []expiredKeys
	// changed is told when something outside a Charge left the Book unsaved.
	changed func()
}

// NewBook returns an empty Book. It calls changed, which must not block, when it
// should be saved although nothing was charged.
func NewBook(quotas []Quota, warningLevel func(limit int64) int64, changed func(), now time.Time) *Book {
	b := &Book{changed: changed, replica: rand.Text()}
	b.SetQuotas(quotas, warningLevel, now)
	return b
}

// SetQuotas replaces the quotas, and keeps what was used.
func (b *Book) SetQuotas(quotas []Quota, warningLevel func(limit int64) int64, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renew(now)
	for _, t := range b.tables {
		t.quotas = nil
	}
	for i := range quotas {
		t := b.tableOf(quotas[i].id())
		if t == nil {
			t = b.addTable(quotas[i].id(), quotas[i].renewal(now))
		}
		t.Scope, t.renews, t.quotas = quotas[i].Scope, t.renews.In(quotas[i].Zone), append(t.quotas, &quotas[i])
	}
	b.quotas.Store(&quotas)
	b.warningLevel, b.cursor = warningLevel, Cursor{} // A new table needs all that the fleet has used.
}

func (b *Book) addTable(scopeID string, renews time.Time) *table {
	t := &table{scopeID: scopeID, capacity: MaxAllowances}
	t.begin(renews)
	b.tables = append(b.tables, t)
	return t
}

func (b *Book) tableOf(scopeID string) *table {
	if i := slices.IndexFunc(b.tables, func(t *table) bool { return t.scopeID == scopeID }); i >= 0 {
		return b.tables[i]
	}
	return nil
}

// renew begins the periods that are due. A clock that is set back renews nothing.
func (b *Book) renew(now time.Time) {
	b.tables = slices.DeleteFunc(b.tables, func(t *table) (unused bool) {
		if now.Before(t.renews) {
			return false
		}
		b.expired = append(b.expired, expiredKeys{prefix: t.savedPrefix(), keys: t.index})
		if len(t.quotas) == 0 {
			return true
		}
		t.begin(t.renewal(now))
		b.cursor = Cursor{}
		return false
	})
}

// Limits reports whether a quota limits one of the measures, and whether such a
// quota stops runs. A nil Book has no quotas.
func (b *Book) Limits(measures ...event.BudgetName) (limited, stops bool) {
	for _, quota := range b.Quotas() {
		if slices.ContainsFunc(quota.Limits, func(limit Limit) bool { return slices.Contains(measures, limit.Measure) }) {
			limited, stops = true, stops || quota.Stops
		}
	}
	return limited, stops
}

// Stopping returns the first quota that stops runs at a limit on the measure, or nil.
func (b *Book) Stopping(measure event.BudgetName) (quota *Quota, limit int64) {
	quotas := b.Quotas()
	for i := range quotas {
		for _, limit := range quotas[i].Limits {
			if limit.Measure == measure && quotas[i].Stops {
				return &quotas[i], limit.Amount
			}
		}
	}
	return nil, 0
}

// Quotas returns the quotas, which the caller must not change. A nil Book has none.
func (b *Book) Quotas() []Quota {
	if b == nil {
		return nil
	}
	return *b.quotas.Load()
}

// Account is what a Book has charged for one run. It is saved with the run, so
// that whatever is repeated after a crash is not charged again.
type Account struct {
	// Charged is the run's spending at the last Charge.
	Charged Amounts
	// Unlabelled has what the run spent before it showed one of its labels.
	Unlabelled []Unlabelled
}

// Unlabelled is spending in the allowance that runs without a label share.
type Unlabelled struct {
	ScopeID string
	// Renews is the end of the period, in Unix seconds.
	Renews  int64
	Charged Amounts
}

// Charge brings a run's allowances up to date with all that it has spent so far,
// which may also have gone down. If the run has shown a label since the last
// Charge, what it spent without that label moves to the label's allowance.
func (b *Book) Charge(account *Account, tenant string, labels *event.Labels, spent Amounts, now time.Time) {
	change := spent.minus(account.Charged)
	if change == (Amounts{}) && len(account.Unlabelled) == 0 {
		return
	}
	account.Charged = spent
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renew(now)
	earlier := account.Unlabelled
	account.Unlabelled = nil
	for _, t := range b.tables {
		if len(t.quotas) == 0 {
			continue
		}
		var unlabelled Amounts
		if i := slices.IndexFunc(earlier, func(u Unlabelled) bool { return u.ScopeID == t.scopeID && u.Renews == t.renews.Unix() }); i >= 0 {
			unlabelled = earlier[i].Charged
		}
		owner := t.Per.ownerOf(tenant, labels)
		t.charge(owner, change)
		switch {
		case owner.Label != "":
			t.charge(t.Per.Owner(tenant, ""), Amounts{}.minus(unlabelled))
			t.charge(owner, unlabelled)
		case t.Per != PerAll && t.Per != PerTenant:
			account.Unlabelled = append(account.Unlabelled, Unlabelled{t.scopeID, t.renews.Unix(), unlabelled.plus(change)})
		}
	}
}

// Standing is where one allowance stands against one limit.
type Standing struct {
	Quota    *Quota
	Owner    Owner
	Limit    Limit
	Used     int64
	Status   event.BudgetStatus
	RenewsAt time.Time

	key key
}

// Stops reports whether the standing ends or refuses a run.
func (s *Standing) Stops() bool { return s.Status == event.BudgetExhausted && s.Quota.Stops }

// AllowanceID is the same on all replicas for one allowance in one period.
func (s *Standing) AllowanceID() string {
	return fmt.Sprintf("%s-%s-%d-%016x", s.Quota.Per, s.Quota.Every, s.RenewsAt.Unix(), uint64(s.key))
}

func (s *Standing) severity() int {
	switch {
	case s.Stops():
		return 3
	case s.Status == event.BudgetExhausted:
		return 2
	case s.Status == event.BudgetApproaching:
		return 1
	}
	return 0
}

// Check returns the worst standing among the allowances of a run in flight, if any
// is close to a limit or past it. As with a budget, a limit may be reached and not passed.
func (b *Book) Check(tenant string, labels *event.Labels, now time.Time) (worst Standing, found bool) {
	return b.worst(tenant, labels, now, func(limit Limit, used int64) bool {
		// A run that was admitted has its share of runs, even if a fleet admitted too many.
		return used > limit.Amount && limit.Measure != event.BudgetRuns
	})
}

// Admit is Check for a run that has not begun. It would spend a run and tokens, so
// it is also refused where these are just used up. It might call no tool.
func (b *Book) Admit(tenant string, labels *event.Labels, now time.Time) (worst Standing, found bool) {
	return b.worst(tenant, labels, now, refusesNewRuns)
}

func refusesNewRuns(limit Limit, used int64) bool {
	return used > limit.Amount || used == limit.Amount && limit.Measure != event.BudgetToolCalls
}

func (b *Book) worst(tenant string, labels *event.Labels, now time.Time, exhausted func(Limit, int64) bool) (worst Standing, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renew(now)
	for _, t := range b.tables {
		k, owner := t.resolve(t.Per.ownerOf(tenant, labels))
		used := t.used(k)
		for _, quota := range t.quotas {
			for _, limit := range quota.Limits {
				standing := Standing{Quota: quota, Owner: owner, Limit: limit, Used: used.Of(limit.Measure), RenewsAt: t.renews, key: k}
				standing.Status = b.status(limit, standing.Used, exhausted)
				// Of two limits that are spent, the one that renews later says how long to wait.
				if order := standing.severity() - worst.severity(); order > 0 || order == 0 && standing.RenewsAt.After(worst.RenewsAt) {
					worst = standing
				}
			}
		}
	}
	return worst, worst.severity() > 0
}

func (b *Book) status(limit Limit, used int64, exhausted func(Limit, int64) bool) event.BudgetStatus {
	switch {
	case exhausted(limit, used):
		return event.BudgetExhausted
	case used >= b.warningLevel(limit.Amount):
		return event.BudgetApproaching
	}
	return event.BudgetWithin
}

// CountRefusal notes that a standing refused a new run, and returns how many its
// allowance has refused in this period, as far as this replica knows.
func (b *Book) CountRefusal(standing *Standing) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tableOf(standing.Quota.id())
	t.add(standing.key, standing.Owner, Amounts{Refusals: 1})
	return t.used(standing.key).Refusals
}
