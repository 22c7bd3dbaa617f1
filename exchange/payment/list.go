package payment

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxListBytes = 64 << 20

// Defaults stand in for the columns that a list lacks. Each is as it would be typed there, or empty.
type Defaults struct{ PaymentID, Amount, Currency, State string }

// row is one line of a list, as it was typed.
type row struct {
	line        int
	agreementID string
	Defaults
}

// ReadList reads statements from one of these, and refuses the whole list if any line is wrong:
//   - a table with the columns agreement_id, payment_id, amount, currency and state, set off by commas, semicolons or
//     tabs, and named in a header;
//   - one agreement's id a line;
//   - the JSON lines of `agent collect`, of which those that await payment count.
//
// name is what an error calls the input.
func ReadList(r io.Reader, name string, defaults Defaults) ([]Statement, error) {
	text, err := files.ReadAll(files.Text(r), name, maxListBytes)
	if err != nil {
		return nil, err
	}
	read := readTable
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		read = readResults
	}
	rows, err := read(text)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", name, err)
	}
	var statements []Statement
	for _, row := range rows {
		statement, err := row.statement(defaults)
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", name, row.line, err)
		}
		statements = append(statements, statement)
	}
	return statements, nil
}

func (r row) statement(defaults Defaults) (Statement, error) {
	s := Statement{
		AgreementID: r.agreementID, PaymentID: cmp.Or(r.PaymentID, defaults.PaymentID),
		Currency: strings.ToUpper(cmp.Or(r.Currency, defaults.Currency)),
	}
	typed, state := cmp.Or(r.Amount, defaults.Amount), strings.ToLower(cmp.Or(r.State, defaults.State, "confirmed"))
	amount, err := wire.Decode[wire.Int]([]byte(typed))
	switch {
	case s.PaymentID == "" || typed == "" || s.Currency == "":
		return s, errors.New("it needs a payment_id, an amount and a currency, in columns or as --id, --amount and --currency")
	case err != nil:
		return s, fmt.Errorf("the amount %s must be a whole number of minor units, such as 500 for 5.00",
			wire.Quote(typed))
	case state != string(wire.Confirmed) && state != string(wire.Failed):
		return s, fmt.Errorf("the state %s must be confirmed or failed", wire.Quote(state))
	}
	s.Amount, s.Failed = int64(*amount), state == string(wire.Failed)
	if _, err := wire.Parse[wire.ID](s.AgreementID); err != nil {
		return s, fmt.Errorf("the agreement_id %w", err)
	}
	if _, err := wire.Parse[wire.ID](s.PaymentID); err != nil {
		return s, fmt.Errorf("the payment_id %w", err)
	}
	if _, err := wire.Parse[wire.Currency](s.Currency); err != nil {
		return s, fmt.Errorf("the currency %w", err)
	}
	return s, nil
}

// readResults reads the output of `agent collect --json`.
func readResults(text []byte) (rows []row, err error) {
	seen := map[string]bool{}
	err = files.Lines(bytes.NewReader(text), "the list", maxListBytes, func(number int, line string) error {
		var result struct {
			Outcome     string `json:"outcome"`
			AgreementID string `json:"agreement_id"`
			Price       struct {
				Amount   int64  `json:"amount"`
				Currency string `json:"currency"`
			} `json:"price"`
		}
		if json.Unmarshal([]byte(line), &result) != nil || result.Outcome == "" {
			return fmt.Errorf("line %d: it is no result of `agent collect --json`", number)
		}
		// A URL that was listed twice has two results.
		if result.Outcome == "awaiting_payment" && !seen[result.AgreementID] {
			seen[result.AgreementID] = true
			price := Defaults{Amount: strconv.FormatInt(result.Price.Amount, 10), Currency: result.Price.Currency}
			rows = append(rows, row{number, result.AgreementID, price})
		}
		return nil
	})
	return rows, err
}

// columnName gives one spelling to a header's, such as "Agreement ID".
func columnName(typed string) string {
	isMark := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(typed), isMark), "_")
}

// findHeader returns the index of the first line that names the column agreement_id, and its separator. A title may
// come before it.
func findHeader(lines []string) (index int, separator rune, found bool) {
	for i, line := range lines {
		for _, separator := range ",;\t" {
			cells := strings.Split(line, string(separator))
			if slices.ContainsFunc(cells, func(cell string) bool { return columnName(cell) == "agreement_id" }) {
				return i, separator, true
			}
		}
	}
	return 0, ',', false
}

func readTable(text []byte) (rows []row, err error) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	skipped, separator, hasHeader := findHeader(lines)
	table := csv.NewReader(strings.NewReader(strings.Repeat("\n", skipped) + strings.Join(lines[skipped:], "\n")))
	table.Comma, table.Comment, table.FieldsPerRecord = separator, '#', -1
	table.TrimLeadingSpace = separator != '\t'
	header := []string{"agreement_id"}
	if hasHeader {
		if header, err = readHeader(table); err != nil {
			return nil, err
		}
	}
	for {
		cells, err := table.Read()
		if err == io.EOF {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		line, _ := table.FieldPos(0)
		cell := func(column string) string {
			if i := slices.Index(header, column); i >= 0 && i < len(cells) {
				return strings.TrimSpace(cells[i])
			}
			return ""
		}
		switch {
		case isBlank(cells) || columnName(cell("agreement_id")) == "agreement_id":
		case len(cells) > len(header) && !isBlank(cells[len(header):]) || !hasHeader && strings.ContainsAny(cells[0], ";\t"):
			return nil, fmt.Errorf("line %d: it has more columns than a header names; "+
				"begin the list with one such as agreement_id,payment_id,amount,currency", line)
		case slices.Contains(header, "state") && cell("state") == "":
			// Where the other lines have a state, an empty one most likely means that nothing has been paid.
			return nil, fmt.Errorf("line %d: its state is empty; write confirmed or failed, or take the line out", line)
		default:
			rows = append(rows, row{line, cell("agreement_id"),
				Defaults{cell("payment_id"), cell("amount"), cell("currency"), cell("state")}})
		}
	}
}

func readHeader(table *csv.Reader) ([]string, error) {
	header, err := table.Read()
	for i := range header {
		header[i] = columnName(header[i])
		// To skip a column that was meant as the state would confirm a payment that failed.
		if header[i] == "status" {
			header[i] = "state"
		}
		if header[i] != "" && slices.Contains(header[:i], header[i]) {
			return nil, fmt.Errorf("the header names %s twice", header[i])
		}
	}
	return header, err
}

func isBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }
