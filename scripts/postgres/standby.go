package postgres

import (
	"fmt"
	"strings"
	"testing"
)

// Copy starts an instance from a copy of the files as they are now, as a restore of those would.
func (i *Instance) Copy(t testing.TB) *Instance {
	t.Helper()
	return i.startCopy(t)
}

// Standby starts an instance that replicates this one. Commits do not wait for it until AwaitStandby.
func (i *Instance) Standby(t testing.TB) *Instance {
	t.Helper()
	return i.startCopy(t, "--write-recovery-conf")
}

func (i *Instance) startCopy(t testing.TB, options ...string) *Instance {
	t.Helper()
	return startForTest(t, func(copied *Instance) error {
		copied.URL = strings.Replace(i.URL, fmt.Sprint(":", i.port, "/"), fmt.Sprint(":", copied.port, "/"), 1)
		return copied.Run("pg_basebackup", append(options, "--dbname="+i.URL, "--checkpoint=fast", "--no-sync")...)
	}, i.settings)
}

// AwaitStandby makes commits wait for a standby, and returns once one is there to be waited for.
func (i *Instance) AwaitStandby() error {
	const wait = `DO $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync') LOOP
			PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
		END LOOP;
	END $$`
	if err := i.Reconfigure("synchronous_standby_names", "*"); err != nil {
		return err
	}
	return Exec(i.URL, wait)
}

// Reconfigure changes a setting by a reload. Sessions take it up a moment later.
func (i *Instance) Reconfigure(name, value string) error {
	if err := Exec(i.URL, fmt.Sprintf(`ALTER SYSTEM SET %s = '%s'`, name, value)); err != nil {
		return err
	}
	return Exec(i.URL, `SELECT pg_reload_conf()`)
}

// Promote makes a standby take writes.
func (i *Instance) Promote() error { return Exec(i.URL, `SELECT pg_promote()`) }
