//go:build interop

package clients

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the dashboard")

func timeAgo(elapsed time.Duration) string {
	return time.Now().Add(-elapsed).UTC().Format(time.RFC3339)
}

func readiness(status, message string, since time.Duration) string {
	return fmt.Sprintf(`"conditions":[{"type":"Ready","status":%q,"message":%q,"lastTransitionTime":%q}]`, status, message, timeAgo(since))
}

func nodeEvent(name, kind, reason, node, message string, elapsed time.Duration) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"type":%q,"reason":%q,`+
		`"involvedObject":{"kind":"Node","name":%q},"message":%q,"lastTimestamp":%q}`,
		name, kind, reason, node, message, timeAgo(elapsed))
}

const defaultEvents = "/api/v1/namespaces/default/events"

// withFleet makes an invented fleet, and returns the bearer of a token named "viewer".
func withFleet(c *e2e.Cluster) *e2e.Cluster {
	const day, trixie, bookworm = 24 * time.Hour, "Debian GNU/Linux 13 (trixie)", "Raspbian GNU/Linux 12"
	addresses := map[string]string{}
	for i, n := range []struct{ name, system, architecture, cpus, memory, health string }{
		{"gateway", trixie, "amd64", "4", "8029876Ki", readiness("True", "", 41*day)},
		{"greenhouse-1", trixie, "arm64", "4", "3885420Ki", readiness("True", "", 12*day)},
		{"greenhouse-2", trixie, "arm64", "4", "3885420Ki", readiness("True", "", 19*time.Minute)},
		{"cold-store", "Alpine Linux v3.22", "riscv64", "4", "1963008Ki", readiness("True", "", 7*time.Hour)},
		{"pump-house", bookworm, "arm", "1", "437156Ki", readiness("Unknown", "The agent is not connected.", 4*time.Minute)},
		{"weather-mast", bookworm, "arm", "4", "944092Ki", readiness("True", "", 3*day)},
	} {
		addresses[n.name] = fmt.Sprintf(`{"ip":"192.0.2.%d","nodeName":%q}`, 10+i, n.name)
		c.Create(e2e.Nodes, fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"site":"s%d"}},"status":{%s,"capacity":{"cpu":%q,"memory":%q},
			"addresses":[{"type":"InternalIP","address":"192.0.2.%d"},{"type":"InternalIP","address":"2001:db8::%[6]d"},
				{"type":"Hostname","address":%[1]q}],
			"nodeInfo":{"osImage":%[7]q,"architecture":%q}}}`, n.name, i%2, n.health, n.cpus, n.memory, 10+i, n.system, n.architecture))
	}
	advertise := func(name string, port int, ready, notReady string) {
		c.Create("/api/v1/namespaces/default/endpoints", fmt.Sprintf(
			`{"metadata":{"name":%q},"subsets":[{"ports":[{"port":%d}],"addresses":[%s],"notReadyAddresses":[%s]}]}`,
			name, port, ready, notReady))
	}
	advertise("mqtt", 1883, addresses["gateway"]+","+addresses["cold-store"], "")
	advertise("modbus", 502, addresses["greenhouse-1"]+","+addresses["greenhouse-2"], addresses["pump-house"])
	advertise("camera", 8554, addresses["weather-mast"], "")
	c.Create(defaultEvents, nodeEvent("a", "Normal", "NodeReady", "greenhouse-2", "The agent has connected.", 19*time.Minute))
	c.Create(defaultEvents, nodeEvent("b", "Warning", "NodeLost", "pump-house", "The agent is not connected.", 4*time.Minute))
	c.Create(defaultEvents, nodeEvent("c", "Warning", "NodeLost", "greenhouse-2", "The agent is not connected.", 21*time.Minute))
	c.Create(defaultEvents, nodeEvent("d", "Normal", "Registered", "cold-store", "The board has joined.", 52*time.Minute))
	return c.TokenFor("viewer", `"user":"viewer","role":{"kind":"ClusterRole","name":"coracle:viewer"}`)
}

// expectNoOverflow compares with the width that was asked for, since a phone widens its viewport to whatever overflows.
func (p *tab) expectNoOverflow(width int) {
	p.t.Helper()
	e2e.Equal(p.t, "width of the page", p.eval(`document.documentElement.scrollWidth`), fmt.Sprint(width))
	if width < 600 {
		e2e.Equal(p.t, "what scrolls sideways",
			p.eval(`$$('.rows, .tally, nav, dialog, pre').filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.outerHTML).join()`), "")
	}
}

func (p *tab) screenshot(name string) {
	if *screenshots != "" {
		picture := e2e.Must(base64.StdEncoding.DecodeString(p.call("Page.captureScreenshot", nil).At("data")))
		e2e.Check(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}

func (b *browser) testScreens(t *testing.T) {
	viewer := withFleet(e2e.Start(t, server.Config{}))
	p := b.openTab(t, viewer.Address())
	look := func(page string) {
		for _, screen := range []struct{ width, height int }{{360, 1500}, {800, 1000}, {1280, 854}} {
			p.resize(screen.width, screen.height)
			p.expectNoOverflow(screen.width)
			for _, scheme := range []string{"dark", "light"} {
				p.prefer(scheme)
				e2e.Equal(t, "a dark page", p.eval(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`),
					fmt.Sprint(scheme == "dark"))
				p.screenshot(fmt.Sprintf("%s-%d-%s", strings.ToLower(page), screen.width, scheme))
			}
		}
	}
	p.load("/ui/")
	look("sign-in")
	p.signIn(viewer)
	p.shows(".panel header", "Nodes 6", "Endpoints 3", "Events 4")
	look("fleet")
	p.click(".nodes tbody a")
	p.mentions("#yaml", "kind: Node")
	look("yaml")
	p.goTo("#/kinds")
	p.mentions(".kinds", "Deployment")
	look("kinds")
	p.goTo("#/kinds/nodes?wide=true")
	p.mentions(".generic", "192.0.2.10")
	look("table")
}
