// Package e2e is the harness of the black-box tests, which drive real servers over sockets with real clients.
// The tests are in the packages below this one, by topic. Each of those links a binary of its own, so add few.
//
// A test starts a server in its own process with [Start], or the built program with [Build] and [Binary.Serve].
// Either way it gets a [Cluster], which makes requests as the administrator:
//
//	func TestAConfigMapKeepsItsData(t *testing.T) {
//		t.Parallel()
//		c := e2e.Start(t, server.Config{})
//		c.Create(e2e.ConfigMaps, e2e.WithData("a", "1"))
//		c.ExpectFields(e2e.ConfigMaps+"/a", "data.v", "1")
//	}
//
// Helpers fail the test themselves and clean up after it. A server that logs anything fails its test, unless the test gives it a logger.
// Tests may run in parallel: each has its own server, port and database. The flag -postgres runs them on PostgreSQL.
// A helper that only one topic needs belongs in that topic's package.
package e2e
