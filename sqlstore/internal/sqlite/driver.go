package sqlite

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"modernc.org/libc"
	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// The calls in this file need SQLite's own handle, which the driver does not export. Each conn is from sql.Conn.Raw.

func handleOf(conn any) (uintptr, error) {
	handle := reflect.ValueOf(conn).Elem().FieldByName("db")
	if handle.Kind() != reflect.Uintptr {
		return 0, errors.New("this version of the SQLite driver keeps its handle elsewhere")
	}
	return uintptr(handle.Uint()), nil
}

func withHandle(conn any, what string, call func(tls *libc.TLS, handle uintptr) int32) error {
	handle, err := handleOf(conn)
	if err != nil {
		return err
	}
	tls := libc.NewTLS()
	defer tls.Close()
	if code := call(tls, handle); code != sqlite3.SQLITE_OK {
		return fmt.Errorf("%s: SQLite's error %d", what, code)
	}
	return nil
}

// padCommits makes each commit fill up its last sector of the WAL. Otherwise the next commit writes that sector again,
// and a power cut that tears it takes an acknowledged commit too. Call it before the first query, which opens the WAL.
//
// psow=0 in the URI would do that as well, but it also has a commit write all four pages of each sector that it touches.
func padCommits(conn any) error {
	return withHandle(conn, "turning off powersafe overwrite", func(tls *libc.TLS, handle uintptr) int32 {
		const pointerBytes = 8
		out := libc.Xcalloc(tls, 1, pointerBytes)
		defer libc.Xfree(tls, out)
		if code := sqlite3.Xsqlite3_file_control(tls, handle, 0, sqlite3.SQLITE_FCNTL_FILE_POINTER, out); code != sqlite3.SQLITE_OK {
			return code
		}
		// SQLITE_FCNTL_POWERSAFE_OVERWRITE is of no use here, since the VFS has cached the flag by now.
		flags := libc.AtomicLoadPUintptr(out) + unsafe.Offsetof(sqlite3.TunixFile{}.FdeviceCharacteristics)
		libc.AtomicStorePInt32(flags, libc.AtomicLoadPInt32(flags)&^sqlite3.SQLITE_IOCAP_POWERSAFE_OVERWRITE)
		return sqlite3.SQLITE_OK
	})
}

// skipCheckpointOnClose makes a closing connection leave both files as they are.
func skipCheckpointOnClose(conn any) error {
	return withHandle(conn, "turning off the checkpoint on close", func(tls *libc.TLS, handle uintptr) int32 {
		arguments := libc.NewVaList(int32(1), uintptr(0))
		defer libc.Xfree(tls, arguments)
		return sqlite3.Xsqlite3_db_config(tls, handle, sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, arguments)
	})
}

// frameCounter tells how many frames the WAL has. The pragma for that is compiled anew each time, which would cost a tenth of a commit.
// Use it only while holding the connection.
type frameCounter struct {
	tls    *libc.TLS
	handle uintptr
}

func (c *frameCounter) open(conn any) (err error) {
	c.tls = libc.NewTLS()
	c.handle, err = handleOf(conn)
	return err
}

func (c *frameCounter) count() (int64, error) {
	const intBytes = 4
	out := c.tls.Alloc(intBytes)
	defer c.tls.Free(intBytes)
	if code := sqlite3.Xsqlite3_wal_checkpoint_v2(c.tls, c.handle, 0, sqlite3.SQLITE_CHECKPOINT_NOOP, out, 0); code != sqlite3.SQLITE_OK {
		return 0, fmt.Errorf("counting the frames of the WAL: SQLite's error %d", code)
	}
	return int64(libc.AtomicLoadPInt32(out)), nil
}

func (c *frameCounter) close() {
	if c.tls != nil {
		c.tls.Close()
	}
}

// keepWAL stops a closing connection from deleting a WAL in which it found no commit.
func keepWAL(conn any) error {
	_, err := conn.(driver.FileControl).FileControlPersistWAL("main", 1)
	return err
}

// configureDriver takes effect only before the process opens its first database. Both settings are
// improvements where the platform has them, and SQLite's defaults are safe where it has not.
func configureDriver() {
	_, _ = driver.Fdatasync(true)
	_, _ = driver.OFDLocking(true)
}
