//go:build interop

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/coracle/coracle/server"
)

// The page is not the server's, so its socket is the first connection that the browser makes there.
func (b *browser) testExampleInTheManual(t *testing.T) {
	c := start(t, server.Config{})
	c.create(nodes, named("board"))
	example := regexp.MustCompile("(?s)```js\n(.*?)```").FindSubmatch(must(os.ReadFile("../../docs/watches.md")))[1]
	p := b.openTab(t, c.address())
	p.eval(fmt.Sprintf(`{ const host = %q, token = %q, console = {log: (...words) => { globalThis.said = words.join(" "); }}; %s; "" }`,
		c.address(), c.config.BearerToken, example))
	p.awaitValue(`String(globalThis.said)`, "nodes ADDED board")
}
