// Bench measures a Coracle binary on loopback, and beside it kube-apiserver on kine if those are installed.
// Costs are read from /proc for the server's processes alone, so it runs on Linux only.
// Run it from the root of the repository, as `make bench` does.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/scripts/postgres"
)

func main() {
	log.SetFlags(0)
	binary := flag.String("binary", "bin/coracle", "the Coracle to measure")
	rounds := flag.Int("rounds", 1, "how often to measure each server; the report has the medians")
	scale := flag.Bool("scale", false, "measure Coracle alone, at two sizes, instead")
	var limit resource.QuantityValue
	flag.Var(&limit, "memory-limit", "measure Coracle alone, in a cgroup with this `SIZE` of memory, such as 128Mi, instead")
	flash := flag.Bool("flash", false, "measure the bytes written in a day instead")
	duration := flag.Duration("duration", 3*time.Minute, "how long -flash measures; only a run of over 15m sees a compaction")
	sockets := flag.Bool("sockets", false, "measure what compression and /watch cost instead")
	fleet := flag.Bool("fleet", false, "measure what 1,000 simulated agents cost instead")
	definitions := flag.Bool("definitions", false, "measure only what unused definitions cost")
	onPostgres := flag.Bool("postgres", false, "measure only one and three servers on PostgreSQL")
	isMixed := flag.Bool("mixed", false, "measure a mixed load instead, on Coracle and on other builds of it given as arguments")
	flag.Parse()
	var err error
	confined := !limit.IsZero()
	modes := []bool{*scale, *flash, *sockets, *fleet, *definitions, *onPostgres, *isMixed, confined}
	switch chosen := slices.DeleteFunc(modes, func(isOn bool) bool { return !isOn }); {
	case len(chosen) > 1:
		err = errors.New("choose one of -scale, -memory-limit, -flash, -sockets, -fleet, -definitions, -mixed and -postgres")
	case *isMixed:
		err = measureMixed(*binary, flag.Args(), *rounds)
	case *definitions:
		err = measureDefinitions(coracle(*binary), *rounds)
	case *onPostgres:
		mentionMissingPeer()
		err = measureOnPostgres(coracle(*binary), *rounds)
	case *flash:
		err = measureFlash(*binary, *duration)
	case *sockets:
		err = measureSockets(coracle(*binary), *rounds)
	case *fleet:
		err = measureFleet(coracle(*binary), *rounds)
	case confined:
		err = measureConfined(coracle(*binary), limit.Value(), *rounds)
	default:
		err = run(coracle(*binary), *rounds, *scale)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ours program, rounds int, scale bool) error {
	columns := []column{{name: "coracle", program: ours, suite: comparison()}}
	switch {
	case scale:
		columns = []column{
			{name: "100k objects, 10k watchers", program: ours, suite: atScale(100_000, 10_000)},
			{name: "10k objects, 1k watchers", program: ours, suite: atScale(10_000, 1000)},
		}
	case isPeerInstalled():
		columns = append(columns, column{name: peerName, program: peer, suite: comparison()})
	default:
		mentionMissingPeer()
	}
	if err := measureAndReport(columns, rounds); err != nil || scale {
		return err
	}
	for i, c := range columns {
		columns[i] = column{name: c.name + ", as an RBAC user", program: c.program, suite: asOrdinaryUser()}
	}
	if err := measureAndReport(columns, rounds); err != nil {
		return err
	}
	if err := measureDefinitions(ours, rounds); err != nil {
		return err
	}
	err := measureOnPostgres(ours, rounds)
	if errors.Is(err, postgres.ErrNotInstalled) {
		fmt.Println("Several servers were not measured.", err)
		return nil
	}
	return err
}

func mentionMissingPeer() {
	if !isPeerInstalled() {
		fmt.Println("To measure a peer too, run: scripts/install-tools kube-apiserver kine")
	}
}

func measureAndReport(columns []column, rounds int) error {
	if err := measureAll(columns, rounds); err != nil {
		return err
	}
	return report(os.Stdout, columns)
}

func measureAll(columns []column, rounds int) error {
	for range rounds {
		for i := range columns {
			log.Printf("measuring %s", columns[i].name)
			if err := columns[i].measure(); err != nil {
				return fmt.Errorf("%s: %w", columns[i].name, err)
			}
		}
	}
	return nil
}

// column is one suite on one program.
type column struct {
	name         string
	program      program
	suite        []workload
	onLoopDevice bool
	// datastore may be nil.
	datastore    *datastore
	extraServers int
	// isBaseline marks the last column as the one that the others are compared with.
	isBaseline bool
	figures    figures
}

func (c *column) measure() (err error) {
	dir, err := os.MkdirTemp("", "coracle-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	s := &server{program: c.program, dir: dir, figures: &c.figures, peaks: new(anonymousPeaks), datastore: c.datastore}
	if c.datastore != nil {
		if err := c.datastore.recreate(); err != nil {
			return err
		}
	}
	if c.onLoopDevice {
		mounted, mountErr := mountLoopDevice(dir)
		if mountErr != nil {
			return mountErr
		}
		defer func() { err = errors.Join(err, unmount(dir)) }()
		s.device = &mounted
		s.dir = filepath.Join(dir, "data")
	}
	defer s.kill()
	if err := s.start(); err != nil {
		return err
	}
	for range c.extraServers {
		if err := s.addServer(); err != nil {
			return err
		}
	}
	for _, work := range c.suite {
		if err := work(s); err != nil {
			return err
		}
	}
	return nil
}
