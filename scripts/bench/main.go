// Bench measures a Coracle binary on loopback, and beside it kube-apiserver on kine if those are installed.
// Costs are read from /proc for the server's processes alone, so it runs on Linux only.
// Run it from the root of the repository, as `make bench` does.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	binary := flag.String("binary", "bin/coracle", "the Coracle to measure")
	rounds := flag.Int("rounds", 1, "how often to measure each server; the report has the medians")
	scale := flag.Bool("scale", false, "measure Coracle alone, at two sizes, instead")
	flag.Parse()
	if err := run(coracle(*binary), *rounds, *scale); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ours program, rounds int, scale bool) error {
	columns := []column{{name: "coracle", program: ours, suite: comparison}}
	switch {
	case scale:
		columns = []column{
			{name: "100k objects, 10k watchers", program: ours, suite: atScale(100_000, 10_000)},
			{name: "10k objects, 1k watchers", program: ours, suite: atScale(10_000, 1000)},
		}
	case isPeerInstalled():
		columns = append(columns, column{name: "kube-apiserver on kine", program: peer, suite: comparison})
	default:
		fmt.Println("To measure a peer too, run: scripts/install-tools kube-apiserver kine")
	}
	for range rounds {
		for i := range columns {
			log.Printf("measuring %s", columns[i].name)
			if err := columns[i].measure(); err != nil {
				return fmt.Errorf("%s: %w", columns[i].name, err)
			}
		}
	}
	return report(os.Stdout, columns)
}

// column is one suite on one program.
type column struct {
	name    string
	program program
	suite   []workload
	figures figures
}

func (c *column) measure() error {
	dir, err := os.MkdirTemp("", "coracle-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	s := &subject{program: c.program, dir: dir, figures: &c.figures}
	defer s.kill()
	if err := s.start(); err != nil {
		return err
	}
	for _, work := range c.suite {
		if err := work(s); err != nil {
			return err
		}
	}
	return nil
}
