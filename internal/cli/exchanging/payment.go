package exchanging

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

func PaymentCommand() *cli.Command {
	return cmdutil.Group("payment", "sign the statements of a paid agreement; no money moves", paymentMandateCommand(),
		paymentRecordCommand())
}

func readAmount(c *cmdutil.Call, name string) (int64, error) {
	amount, err := wire.Decode[wire.Int]([]byte(c.String(name)))
	if err != nil {
		return 0, c.UsageError("--%s %q must be a whole number of minor units, such as 500 for 5.00",
			name, c.String(name))
	}
	return int64(*amount), nil
}

func currencyFlag() cli.Flag {
	return cmdutil.TextFlag("currency", "the currency's `CODE`, such as EUR")
}

func paymentMandateCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "mandate",
		Usage:    "as the payer, allow the price of one offer",
		Operands: "OFFER",
		About:    "OFFER is the offer.json that `agent offer` kept. An offer lasts 60 seconds.",
		Examples: []string{
			"payment mandate deal/offer.json --credential payer.json --key payer.pem --max 500 --currency EUR " +
				"--out mandate.jws",
		},
		Flags: []cli.Flag{
			credentialFlag("the payer's"), cmdutil.KeyFlag("the payer's private `KEY`"),
			cmdutil.TextFlag("max", "the highest `AMOUNT` to allow, in minor units"), currencyFlag(),
			&cli.StringFlag{
				Name: "valid", Usage: "the `DURATION` within which the payment is to be made", Value: "30d",
			},
			cmdutil.PathFlag("out", "the mandate's `FILE`"), cmdutil.ForceFlag(),
		},
		Required: []string{"credential", "key", "max", "currency", "out"},
		Run: func(c *cmdutil.Call) error {
			limit, err := readAmount(c, "max")
			valid, validErr := c.Period("valid")
			outErr := c.CheckOutput("out", c.Args().First(), c.String("key"), c.String("credential"))
			if err := errors.Join(err, validErr, outErr); err != nil {
				return err
			}
			id, err := loadIdentity(c)
			if err != nil {
				return err
			}
			offer, err := files.Read(c.Args().First(), wire.MaxFileBytes)
			if err != nil {
				return err
			}
			mandate, err := payment.Mandate(id.credential, id.key,
				offer, payment.Limit{Amount: limit, Currency: c.String("currency"), ExpiresAt: time.Now().Add(valid)})
			if err != nil {
				return err
			}
			if err := files.WriteBytes(c.String("out"), c.OutputMode(), []byte(mandate)); err != nil {
				return cmdutil.OfferForce(err)
			}
			c.Resultf(map[string]string{"mandate_jws": mandate}, "wrote a mandate for up to %s to %s",
				rules.Money(limit, c.String("currency")), c.String("out"))
			return nil
		},
	}.Build()
}

func paymentRecordCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "record",
		Usage:    "as the payment service, sign that an agreement was paid, and tell the service",
		Operands: "[AGREEMENT]",
		About: "This is for an operator who settles by invoice. It moves no money: it states,\n" +
			"under a key that the origin lets verify_payments, that money was moved.\n" +
			"It is safe to repeat. A payment for an agreement that can no longer be used is\n" +
			"recorded too, with a warning.\n\n" +
			"A --list is a table with the header agreement_id,payment_id,amount,currency and\n" +
			"perhaps state; or one agreement a line; or the output of `agent collect --json`, whose\n" +
			"pages that await payment count. The flags stand in for what it lacks. One that is\n" +
			"refused stops no other, and the exit code is then 2.",
		Examples: []string{
			"payment record agreement-7 --credential admin.json --key billing.pem --id invoice-1041 --amount 500 " +
				"--currency EUR",
			"payment record --list collected.jsonl --id invoice-1042 --credential admin.json --key billing.pem",
		},
		Flags: []cli.Flag{
			credentialFlag("an admin's or the payer's"), cmdutil.KeyFlag("the payment service's private `KEY`"),
			cmdutil.PathFlag("list", "record each payment in this `FILE`, or in - for standard input"),
			cmdutil.TextFlag("id", "the payment's `ID`, such as an invoice number"),
			cmdutil.TextFlag("amount", "the `AMOUNT` paid, in minor units"), currencyFlag(),
			cmdutil.SwitchFlag("failed", "state that the payment failed"), cmdutil.CAFlag(),
		},
		Required: []string{"credential", "key"},
		Run:      recordPayments,
	}.Build()
}

func readStatements(c *cmdutil.Call) ([]payment.Statement, error) {
	if c.IsSet("list") == c.Args().Present() {
		return nil, c.UsageError("give either AGREEMENT or --list")
	}
	if c.IsSet("list") {
		defaults := payment.Defaults{PaymentID: c.String("id"), Amount: c.String("amount"), Currency: c.String("currency")}
		if c.Bool("failed") {
			defaults.State = string(wire.Failed)
		}
		input := c.OpenInput(c.String("list"))
		defer input.Close()
		return payment.ReadList(input, c.String("list"), defaults)
	}
	if err := c.Require("id", "amount", "currency"); err != nil {
		return nil, err
	}
	amount, err := readAmount(c, "amount")
	return []payment.Statement{{
		AgreementID: c.Args().First(), PaymentID: c.String("id"), Amount: amount, Currency: c.String("currency"),
		Failed: c.Bool("failed"),
	}}, err
}

// recordedPayment is the result of one statement.
type recordedPayment struct {
	AgreementID string `json:"agreement_id"`
	State       string `json:"state,omitzero"`
	PaymentJWS  string `json:"payment_jws,omitzero"`
	Warning     string `json:"warning,omitzero"`
	Error       string `json:"error,omitzero"`
}

func recordPayments(c *cmdutil.Call) error {
	statements, err := readStatements(c)
	if err != nil {
		return err
	}
	id, err := loadIdentity(c)
	if err != nil {
		return err
	}
	var result recordedPayment
	recorder, err := payment.NewRecorder(payment.Config{
		Key: id.key, Credential: id.credential, HTTP: id.http, Unusable: func(reason string) { result.Warning = reason },
	})
	if err != nil {
		return err
	}
	if len(statements) == 0 {
		c.Warn("%s names no payment", c.String("list"))
	}
	tally := c.NewTally("payment")
	defer tally.Finish()
	for _, statement := range statements {
		result = recordedPayment{AgreementID: statement.AgreementID}
		result.PaymentJWS, err = recorder.Record(c.Ctx(), statement)
		if err != nil && (!c.IsSet("list") || c.Ctx().Err() != nil || api.Transient(err)) {
			return err
		}
		printPayment(c, tally, statement, result, err)
	}
	return nil
}

func printPayment(
	c *cmdutil.Call, tally *cmdutil.Tally, statement payment.Statement, result recordedPayment, err error,
) {
	if err != nil {
		result.Error = err.Error()
		c.Raise(cmdutil.ExitUnchecked)
		tally.Count("not recorded")
		tally.Fail(statement.AgreementID, result.Error)
		c.Resultf(result, "did not record payment %s for %s", statement.PaymentID, statement.AgreementID)
		return
	}
	result.State = string(wire.Confirmed)
	if statement.Failed {
		result.State = string(wire.Failed)
	}
	tally.Count("recorded")
	if result.Warning != "" {
		tally.Warn(statement.AgreementID, "the payment is recorded, but the agreement can no longer be used ("+
			result.Warning+"); the payer may be owed a refund")
	}
	c.Resultf(result, "recorded payment %s as %s, for %s", statement.PaymentID, result.State, statement.AgreementID)
}
