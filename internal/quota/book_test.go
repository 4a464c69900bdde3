package quota

import (
	"context"
	"maps"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
)

var morning = time.Date(2027, 1, 2, 9, 30, 0, 0, time.UTC)

func newBook(tb testing.TB, flags ...string) *Book {
	var quotas []Quota
	for _, flag := range flags {
		written, err := ParseFlag(flag)
		require.NoError(tb, err)
		quota, err := written.Quota()
		require.NoError(tb, err)
		quotas = append(quotas, quota)
	}
	return NewBook(quotas, func(limit int64) int64 { return limit * 8 / 10 }, func() {}, morning)
}

func user(name string) *event.Labels { return &event.Labels{User: name} }

// spend charges a whole run.
func spend(b *Book, tenant string, labels *event.Labels, tokens int64) {
	b.Charge(&Account{}, tenant, labels, Amounts{Tokens: tokens, Runs: 1}, morning)
}

func usedBy(b *Book, label string) Amounts {
	k, _ := b.tables[0].resolve(Owner{Label: label})
	return b.tables[0].used(k)
}

func refused(b *Book, tenant string, labels *event.Labels, now time.Time) bool {
	standing, _ := b.Admit(tenant, labels, now)
	return standing.Stops()
}

func TestAnAllowanceIsItsOwnersAndRenews(t *testing.T) {
	b := newBook(t, "per=user, every=day, tokens=100")
	spend(b, "a", user("cust-7"), 60)
	spend(b, "a", user("cust-7"), 20)
	standing, found := b.Check("a", user("cust-7"), morning)
	require.True(t, found)
	assert.Equal(t, []any{event.BudgetApproaching, int64(80)}, []any{standing.Status, standing.Used})

	spend(b, "a", user("cust-7"), 20)
	standing, _ = b.Check("a", user("cust-7"), morning)
	assert.False(t, standing.Stops(), "a run in flight may reach the limit")
	assert.True(t, refused(b, "a", user("cust-7"), morning))
	assert.False(t, refused(b, "a", user("cust-8"), morning))
	assert.False(t, refused(b, "b", user("cust-7"), morning), "another tenant's user of the same name")

	midnight := time.Date(2027, 1, 3, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, midnight, standing.RenewsAt)
	assert.True(t, refused(b, "a", user("cust-7"), midnight.Add(-time.Nanosecond)))
	assert.False(t, refused(b, "a", user("cust-7"), midnight))
}

func TestAQuotaThatStopsOutranksOneThatReports(t *testing.T) {
	b := newBook(t, "per=all, every=month, tokens=1, action=report", "per=user, every=hour, runs=2", "per=user, every=day, runs=2")
	spend(b, "", user("u"), 5)
	standing, _ := b.Check("", user("u"), morning)
	assert.Equal(t, []any{event.BudgetExhausted, false}, []any{standing.Status, standing.Stops()})

	spend(b, "", user("u"), 5)
	spend(b, "", user("u"), 5)
	standing, _ = b.Check("", user("u"), morning)
	assert.False(t, standing.Stops(), "a limit on runs stops none that has begun")
	standing, _ = b.Admit("", user("u"), morning)
	assert.Equal(t, []any{true, EveryDay}, []any{standing.Stops(), standing.Quota.Every})
}

func TestARunIsChargedOnceAndToTheLabelThatItShowsLater(t *testing.T) {
	b, account := newBook(t, "per=user, every=day, tokens=100"), &Account{}
	for range 3 {
		b.Charge(account, "", user(""), Amounts{Tokens: 10, Runs: 1}, morning)
	}
	assert.Equal(t, Amounts{Tokens: 10, Runs: 1}, usedBy(b, ""))

	b.Charge(account, "", user("late"), Amounts{Tokens: 15, Runs: 1}, morning)
	assert.Equal(t, []Amounts{{}, {Tokens: 15, Runs: 1}}, []Amounts{usedBy(b, ""), usedBy(b, "late")})

	b.Charge(account, "", user("other"), Amounts{Tokens: 20, Runs: 1}, morning)
	assert.Equal(t, []Amounts{{Tokens: 15, Runs: 1}, {Tokens: 5}}, []Amounts{usedBy(b, "late"), usedBy(b, "other")}, "a new name takes nothing off the old one")

	b.Charge(account, "", user("other"), Amounts{Tokens: 27, Runs: 1}, morning.AddDate(0, 0, 1))
	assert.Equal(t, Amounts{Tokens: 7}, usedBy(b, "other"), "a new period has only what was spent in it")
}

func TestPeriodsEndOnTheZonesCalendar(t *testing.T) {
	for _, test := range []struct{ zone, every, now, want string }{
		{"UTC", "hour", "2027-01-02T09:00:00Z", "2027-01-02T10:00:00Z"},
		{"Asia/Kolkata", "hour", "2027-01-02T09:45:10Z", "2027-01-02T10:30:00Z"},
		{"America/New_York", "hour", "2027-11-07T05:30:00Z", "2027-11-07T06:00:00Z"},
		{"Europe/Berlin", "day", "2027-03-28T10:00:00Z", "2027-03-28T22:00:00Z"},
		{"America/Havana", "day", "2027-03-14T04:30:00Z", "2027-03-14T05:00:00Z"},
		{"America/Los_Angeles", "month", "2027-01-01T07:59:59Z", "2027-01-01T08:00:00Z"},
	} {
		scope := newBook(t, "per=all, runs=1, zone="+test.zone+", every="+test.every).Quotas()[0].Scope
		now, err := time.Parse(time.RFC3339, test.now)
		require.NoError(t, err)
		assert.Equal(t, test.want, scope.renewal(now).UTC().Format(time.RFC3339), test)
	}
}

// disk is a Writer.
type disk map[string][]byte

func (d disk) Put(key string, value []byte) { d[key] = value }
func (d disk) Delete(key string)            { delete(d, key) }

func (d disk) restart(t *testing.T, now time.Time, flag string) *Book {
	b := newBook(t, flag)
	b.renew(now)
	for key, value := range maps.Clone(d) {
		require.NoError(t, b.Load(key, value, now))
	}
	return b
}

func TestUseOutlivesARestartAndAChangedLimitButNotItsPeriod(t *testing.T) {
	b, saved := newBook(t, "per=user, every=day, zone=Europe/Berlin, runs=5"), disk{}
	for i := range 3 * deletesPerSave {
		spend(b, "", user(strconv.Itoa(i)), 50)
	}
	b.Save(saved)
	require.False(t, b.Unsaved())

	restarted := saved.restart(t, morning, "per=user, every=day, zone=Europe/Berlin, tokens=50")
	assert.True(t, refused(restarted, "", user("7"), morning))
	assert.Equal(t, b.replica, restarted.replica)

	tomorrow := morning.AddDate(0, 0, 1)
	restarted = saved.restart(t, tomorrow, "per=user, every=day, zone=Europe/Berlin, tokens=50")
	assert.False(t, refused(restarted, "", user("7"), tomorrow))
	for restarted.Unsaved() {
		restarted.Save(saved)
	}
	assert.Len(t, saved, 1, "only the replica's name is left")
}

// peer is an Exchange with one other replica, which has written once.
type peer struct{ rows []Row }

func (peer) Publish(context.Context, string, []Row) error { return nil }

func (p peer) Collect(_ context.Context, _ string, cursor Cursor, take func([]Row)) error {
	if cursor["peer"] == 0 {
		cursor["peer"] = 1
		take(p.rows)
	}
	return nil
}

func TestStorageThatOpensLateDoesNotHideWhatTheFleetHasUsed(t *testing.T) {
	const flag = "per=user, every=day, tokens=100"
	before, saved := newBook(t, flag), disk{}
	spend(before, "", user("ann"), 10)
	before.Save(saved)

	b := newBook(t, flag)
	other := peer{[]Row{{ScopeID: b.tables[0].scopeID, Renews: b.tables[0].renews, Key: uint64(keyOf(Owner{Label: "ann"})), Used: Amounts{Tokens: 90}}}}
	require.NoError(t, b.Share(t.Context(), other, morning))
	for key, value := range saved {
		require.NoError(t, b.Load(key, value, morning))
	}
	require.NoError(t, b.Share(t.Context(), other, morning))
	assert.EqualValues(t, 100, usedBy(b, "ann").Tokens)
}

func TestOwnersPastTheBoundShareOneAllowance(t *testing.T) {
	b := newBook(t, "per=user, every=day, runs=2")
	b.tables[0].capacity = 2
	for _, name := range []string{"a", "b", "c", "d"} {
		require.False(t, refused(b, "", user(name), morning))
		spend(b, "", user(name), 0)
	}
	assert.True(t, refused(b, "", user("e"), morning))
	assert.False(t, refused(b, "", user("a"), morning))
}

func TestAReportListsTheLargestAndFindsAnyByName(t *testing.T) {
	b := newBook(t, "per=user, every=day, tokens=5000", "per=all, every=day, runs=10")
	for i := range 5001 {
		spend(b, "a", user(strconv.Itoa(i)), int64(5000-i))
	}
	spend(b, "b", user("theirs"), 9000)

	uses := b.Report(Selection{Max: 2}, morning)
	require.Len(t, uses, 2)
	assert.True(t, uses[0].More)
	assert.Equal(t, []Owner{{"b", "theirs"}, {"a", "0"}}, []Owner{uses[0].Allowances[0].Owner, uses[0].Allowances[1].Owner})
	assert.Equal(t, []event.BudgetStatus{event.BudgetExhausted}, uses[0].Allowances[1].Statuses)
	assert.Equal(t, int64(5002), uses[1].Allowances[0].Used.Runs)

	uses = b.Report(Selection{Tenant: "a", OneTenant: true, Max: 1}, morning)
	require.Len(t, uses, 1, "a tenant does not see what all tenants spend")
	assert.Equal(t, Owner{"a", "0"}, uses[0].Allowances[0].Owner)
	uses = b.Report(Selection{Tenant: "a", OneTenant: true, Label: "2500", Max: 1}, morning)
	assert.Equal(t, int64(2500), uses[0].Allowances[0].Used.Tokens)
}

func TestABadQuotaNamesItsKey(t *testing.T) {
	for flag, problem := range map[string]string{
		"every=day, cost=5":                     "`per` must be",
		"per=customer, every=day, cost=5":       "`per` must be",
		"per=user, every=week, cost=5":          "`every` must be",
		"per=user, every=day":                   "needs a limit",
		"per=user, every=day, cost=":            "`cost`",
		"per=user, every=day, runs=-1":          "`runs`",
		"per=user, every=day, retries=1":        `no key "retries"`,
		"per=user, per=all, every=day, runs=1":  "`per` is given twice",
		"per=all, every=day, runs=1, zone=CEST": "`zone`",
		"per=all, every=day, runs=1, action=no": "`action`",
	} {
		_, err := ParseFlag(flag)
		assert.ErrorContains(t, err, problem, flag)
	}
	assert.Equal(t, []Limit{{event.BudgetCost, 2_500_000_000}, {event.BudgetTokens, 50_000}, {event.BudgetToolCalls, 7}},
		newBook(t, "Per: User; every=DAY cost=$2.50, tokens=50,000, tool-calls=7").Quotas()[0].Limits)
}

// BenchmarkAMillionUsers reports what a day of a million users holds in memory.
func BenchmarkAMillionUsers(b *testing.B) {
	const users = 1_000_000
	for b.Loop() {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		book := newBook(b, "per=user, every=day, cost=5")
		for i := range users {
			labels := user("customer-" + strconv.Itoa(i))
			book.Admit("", labels, morning)
			spend(book, "", labels, 100)
			if i%100 == 0 {
				book.Save(disk{})
			}
		}
		runtime.GC()
		runtime.ReadMemStats(&after)
		b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/(1<<20), "MiB")
		runtime.KeepAlive(book)
	}
}
