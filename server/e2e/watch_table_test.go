package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
)

// A bookmark's object is empty, and so lacks the defaults that cells rely on.
func TestABookmarkInATableHasEmptyCells(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const query = "?watch=true&allowWatchBookmarks=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
	conn := c.socket("/apis/apps/v1/replicasets"+query, headerForms()["table"])
	var event struct {
		Type   string
		Object metav1.Table
	}
	check(t, conn.ReadJSON(&event))
	equal(t, "type", event.Type, "BOOKMARK")
	equal(t, "cells", len(event.Object.Rows[0].Cells), len(event.Object.ColumnDefinitions))
	equal(t, "first cell", event.Object.Rows[0].Cells[0], nil)
}
