package api

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// A bookmark's object is empty, and so lacks the defaults that cells rely on.
func TestABookmarkInATableHasEmptyCells(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const query = "?watch=true&allowWatchBookmarks=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
	conn := c.Socket("/apis/apps/v1/replicasets"+query, e2e.Headers()["table"])
	var event struct {
		Type   string
		Object metav1.Table
	}
	e2e.Check(t, conn.ReadJSON(&event))
	e2e.Equal(t, "type", event.Type, "BOOKMARK")
	e2e.Equal(t, "cells", len(event.Object.Rows[0].Cells), len(event.Object.ColumnDefinitions))
	e2e.Equal(t, "first cell", event.Object.Rows[0].Cells[0], nil)
}
