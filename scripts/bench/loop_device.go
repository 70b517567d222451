package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// loopDevice is an ext4 file system on a loop device. The device counts all that an SD card would be sent,
// which includes the journal and the metadata that /proc charges to no process.
type loopDevice struct{ path string }

func execute(name string, args ...string) (string, error) {
	out, err := exec.CommandContext(context.Background(), name, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// mountLoopDevice keeps its image in dir, and mounts it over that.
func mountLoopDevice(dir string) (loopDevice, error) {
	image := filepath.Join(dir, "image")
	// The blocks are those of a card's larger file system, and nothing is left to be initialised in the background.
	if _, err := execute("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "512M"); err != nil {
		return loopDevice{}, err
	}
	if _, err := execute("mount", "-o", "loop,noatime", image, dir); err != nil {
		return loopDevice{}, err
	}
	device, err := execute("findmnt", "--noheadings", "--output", "SOURCE", dir)
	if err != nil {
		return loopDevice{}, errors.Join(err, unmount(dir))
	}
	return loopDevice{device}, nil
}

func unmount(target string) error {
	_, err := execute("umount", target)
	return err
}

// writtenKiB first syncs the file system that holds dir, so that nothing is counted late.
func (d loopDevice) writtenKiB(dir string) (float64, error) {
	if _, err := execute("sync", "--file-system", dir); err != nil {
		return 0, err
	}
	stat, err := os.ReadFile("/sys/block/" + filepath.Base(d.path) + "/stat")
	if err != nil {
		return 0, err
	}
	return number(strings.Fields(string(stat))[6]) / 2, nil // sectors of 512 bytes
}
