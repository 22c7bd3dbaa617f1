// Command odexa-evidence exports, verifies, measures and archives the evidence
// of Odexa agreements, and runs the exchange that produces it.
package main

import (
	"os"

	"github.com/odexaevidence/odexa-evidence/internal/cli"
)

func main() { os.Exit(cli.Main()) }
