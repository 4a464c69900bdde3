package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

func TestACronJobReportsWithCurl(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, "http://"+harness.FreeAddr(t))
	script := strings.NewReplacer("http://127.0.0.1:4382", s.Push, "$(date +%s)", "1", "pg_dump shop > shop.sql", "false").Replace(producerExample(t, "runstitch", "sh"))
	harness.Run(t, exec.Command("sh", "-ec", script))

	record := s.Records.Wait(t, "backup-1", "completed")
	assert.Equal(t, []string{"pg_dump failed"}, record.Outcomes())
	assert.Equal(t, []string{"backup", "scheduled"}, []string{record.Agent, record.Trigger})
	require.NotNil(t, record.Usage.ToolCalls)
	assert.Equal(t, 1, *record.Usage.ToolCalls)
	assert.Empty(t, record.Gaps)
}
