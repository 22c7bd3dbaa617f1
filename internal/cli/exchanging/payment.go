package exchanging

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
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
		Operands: "AGREEMENT",
		About: "This is for an operator who settles by invoice. It moves no money: it states,\n" +
			"under a key that the origin lets verify_payments, that money was moved.\n" +
			"It is safe to repeat. A payment for an agreement that can no longer be used is\n" +
			"recorded too, with a warning.",
		Examples: []string{
			"payment record agreement-7 --credential admin.json --key billing.pem --id invoice-1041 --amount 500 " +
				"--currency EUR",
		},
		Flags: []cli.Flag{
			credentialFlag("an admin's or the payer's"), cmdutil.KeyFlag("the payment service's private `KEY`"),
			cmdutil.TextFlag("id", "the payment's `ID`, such as an invoice number"),
			cmdutil.TextFlag("amount", "the `AMOUNT` paid, in minor units"), currencyFlag(),
			cmdutil.SwitchFlag("failed", "state that the payment failed"), cmdutil.CAFlag(),
		},
		Required: []string{"credential", "key", "id", "amount", "currency"},
		Run: func(c *cmdutil.Call) error {
			amount, err := readAmount(c, "amount")
			if err != nil {
				return err
			}
			id, err := loadIdentity(c)
			if err != nil {
				return err
			}
			statement := payment.Statement{
				AgreementID: c.Args().First(), PaymentID: c.String("id"), Amount: amount,
				Currency: c.String("currency"), Failed: c.Bool("failed"),
			}
			result := map[string]string{}
			config := payment.Config{Key: id.key, Credential: id.credential, HTTP: id.http,
				Unusable: func(reason string) {
					result["warning"] = reason
					c.Warn("warning: the payment is recorded, but the agreement can no longer be used (%s); "+
						"the payer may be owed a refund", reason)
				}}
			jws, err := payment.Record(c.Ctx(), config, statement)
			if err != nil {
				return err
			}
			state := wire.Confirmed
			if statement.Failed {
				state = wire.Failed
			}
			result["state"] = string(state)
			result["payment_jws"] = jws
			c.Resultf(result, "recorded payment %s as %s", statement.PaymentID, state)
			return nil
		},
	}.Build()
}
