package harness

import (
	"net/url"
	"os/exec"
	"testing"
)

// Prometheus is a running Prometheus at a base URL.
type Prometheus struct{ URL string }

// StartPrometheus starts the prometheus on the PATH with a config file.
func StartPrometheus(t *testing.T, configPath string) Prometheus {
	t.Helper()
	addr := FreeAddr(t)
	cmd := exec.Command("prometheus", "--config.file", configPath, "--web.listen-address", addr, "--storage.tsdb.path", t.TempDir())
	Start(t, cmd, addr).WaitLog("Server is ready")
	return Prometheus{URL: "http://" + addr}
}

// Query returns the labels of each series that an expression gives now.
func (p Prometheus) Query(expression string) ([]map[string]string, error) {
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err := GetJSON(p.URL+"/api/v1/query?query="+url.QueryEscape(expression), &answer)
	var series []map[string]string
	for _, result := range answer.Data.Result {
		series = append(series, result.Metric)
	}
	return series, err
}
