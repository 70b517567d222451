package e2e

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
)

// Scrape returns each series' value, once Prometheus' own parser and linter have passed them.
func (c *Cluster) Scrape() map[string]float64 {
	c.T.Helper()
	body := c.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body
	if problems := Must(promlint.New(bytes.NewReader(body)).Lint()); len(problems) > 0 {
		c.T.Fatal(problems)
	}
	values := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		if i := strings.LastIndex(line, " "); line[0] != '#' {
			values[line[:i]] = Must(strconv.ParseFloat(strings.TrimSpace(line[i:]), 64))
		}
	}
	return values
}
