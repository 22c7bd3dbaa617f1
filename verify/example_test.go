package verify_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ExampleBundle() {
	for _, name := range []string{"kept-too-long", "parent-absent"} {
		roots, err := trust.Load("../fixtures/format1/cases/" + name + ".trust.json")
		if err != nil {
			log.Fatal(err)
		}
		src, err := bundle.Open("../fixtures/format1/cases/" + name + bundle.Extension)
		if err != nil {
			log.Fatal(err)
		}
		evidence, err := verify.Bundle(context.Background(), src, roots, verify.Options{})
		src.Close()
		if faults, bad := errors.AsType[verify.Faults](err); bad {
			fmt.Println("refused:", faults[0].Code, faults[0].Member, faults[0].Line)
			continue
		} else if err != nil {
			log.Fatal("could not check: ", err)
		}
		figures, err := metrics.Of(evidence, time.Time{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("valid: retention", figures.Storage.Retention)
	}
	// Output:
	// valid: retention exceeded
	// refused: missing_parent reports/000001.jsonl 1
}
