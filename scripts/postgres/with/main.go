// Command with runs a command beside a private PostgreSQL, which the tests then use in place of SQLite.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"

	"github.com/coracle/coracle/scripts/postgres"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: with COMMAND [ARGUMENT...]")
	}
	// An interrupt reaches the command too, whose end is followed by the clean-up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	instance, err := postgres.Start("max_connections=500")
	if err != nil {
		log.Fatal(err)
	}
	command := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
	command.Env = append(os.Environ(), postgres.Variable+"="+instance.URL)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := errors.Join(command.Run(), instance.Close()); err != nil {
		log.Fatal(err)
	}
}
