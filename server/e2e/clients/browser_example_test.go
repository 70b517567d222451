//go:build interop

package clients

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// The page is not the server's, so its socket is the first connection that the browser makes there.
func (b *browser) testExampleInTheManual(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, e2e.Named("board"))
	example := regexp.MustCompile("(?s)```js\n(.*?)```").FindSubmatch(e2e.Must(os.ReadFile("../../../docs/watches.md")))[1]
	p := b.openTab(t, c.Address())
	p.eval(fmt.Sprintf(`{ const host = %q, token = %q, console = {log: (...words) => { globalThis.said = words.join(" "); }}; %s; "" }`,
		c.Address(), c.Config.BearerToken, example))
	p.awaitValue(`String(globalThis.said)`, "nodes ADDED board")
}
