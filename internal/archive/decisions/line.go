package decisions

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// field is one KEY=VALUE of a line. Value points at a string, some digests, an int64 or a time.
type field struct {
	key   string
	value any
}

// fieldsOf lists a decision's fields in the order in which they are written.
func fieldsOf(d *types.Decision) []field {
	return []field{
		{"kind", &d.Kind}, {"agreement", &d.AgreementID}, {"principal", &d.PrincipalID}, {"subject", &d.Subject},
		{"seconds", &d.Seconds}, {"count", &d.Count}, {"since", &d.Since},
		{"origin", &d.Origin}, {"service", &d.ServiceID}, {"from", &d.From}, {"to", &d.To},
		{"by", &d.By}, {"at", &d.At}, {"until", &d.Until}, {"note", &d.Note}, {"snapshots", &d.SnapshotIDs},
	}
}

var needsNoQuotes = regexp.MustCompile(`^[\w.:/@+-]+$`)

// Format returns a decision's line. Any text stays on that line, and shows no control character.
func Format(d types.Decision) string {
	if d.SnapshotID != "" {
		return d.SnapshotID
	}
	words := strings.Fields(string(d.As) + " " + d.CaseID)
	for _, f := range fieldsOf(&d) {
		if text := f.text(); needsNoQuotes.MatchString(text) {
			words = append(words, f.key+"="+text)
		} else if text != "" {
			words = append(words, f.key+"="+strconv.Quote(text))
		}
	}
	return strings.Join(words, " ")
}

// text is empty for a zero value.
func (f field) text() string {
	switch value := f.value.(type) {
	case *string:
		return *value
	case *[]string:
		return strings.Join(*value, " ")
	case *int64:
		if *value != 0 {
			return strconv.FormatInt(*value, 10)
		}
	case *time.Time:
		if !value.IsZero() {
			return value.UTC().Format(time.RFC3339)
		}
	}
	return ""
}

func (f field) set(text string) (err error) {
	switch value := f.value.(type) {
	case *string:
		*value = text
	case *[]string:
		for word := range strings.FieldsSeq(text) {
			id, ok := history.TypedDigest(word)
			if !ok {
				return fmt.Errorf("%s in %s is not a whole snapshot id", wire.Quote(word), f.key)
			}
			*value = append(*value, id)
		}
	case *int64:
		if *value, err = strconv.ParseInt(text, 10, 64); err != nil || *value < 0 {
			return fmt.Errorf("%s=%s is not a whole number in plain digits", f.key, wire.Quote(text))
		}
	case *time.Time:
		if *value, err = parseTime(text, f.key == "to" || f.key == "until"); err != nil {
			return fmt.Errorf("%s=%s is not a time; write 2026-03-01, or 2026-03-01T12:00:00Z", f.key, wire.Quote(text))
		}
	}
	return nil
}

// parseTime takes a day for its first second in UTC, or for its last if it ends a period.
func parseTime(text string, isEnd bool) (time.Time, error) {
	day, err := time.Parse(time.DateOnly, text)
	switch {
	case err != nil:
		at, err := time.Parse(time.RFC3339, strings.ToUpper(text))
		return at.UTC(), err
	case isEnd:
		return day.AddDate(0, 0, 1).Add(-time.Second), nil
	}
	return day, nil
}

// nextField matches KEY=VALUE, whose value is in quotes if it has a space.
var nextField = regexp.MustCompile(`^(\w+)=("(?:[^"\\]|\\.)*"|[^\s"“”„'][^\s"]*)(?:\s+|$)`)

// parse reads a line that is not blank and no comment.
func parse(line string) (d types.Decision, err error) {
	line = strings.ReplaceAll(line, "\u00a0", " ")
	bare, _, _ := strings.Cut(line, "#")
	if id, ok := history.TypedDigest(bare); ok {
		return types.Decision{As: types.Acknowledged, SnapshotID: id}, nil
	}
	word, rest := cutWord(line)
	if d.As = types.CaseStatus(strings.ToLower(word)); !slices.Contains(cases.DecisionWords(), d.As) {
		return d, fmt.Errorf("%s is not a whole snapshot id, or a decision as `archive decide` writes it; "+
			"copy an id from `archive check`, and start any comment with #", wire.Quote(bare))
	}
	if d.As != types.Outage && !d.As.IsOfAgreement() {
		word, rest = cutWord(rest)
		id, isWhole, ok := cases.TypedID(word)
		if d.CaseID = id; !ok || !isWhole {
			return d, fmt.Errorf("%s is not a whole case id; copy it from `archive cases`", wire.Quote(word))
		}
	}
	if err := parseFields(&d, rest); err != nil {
		return d, err
	}
	return d, cmp.Or(checkOutage(&d), cases.CheckDisposal(&d))
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

// parseFields refuses a key that it does not know: a mistyped until would otherwise never expire.
func parseFields(d *types.Decision, rest string) (err error) {
	unset := fieldsOf(d)
	for rest != "" && rest[0] != '#' {
		match := nextField.FindStringSubmatch(rest)
		if match == nil {
			return fmt.Errorf(`%s is not KEY=VALUE; put a value with spaces in straight quotes, as in by="Legal team"`,
				wire.Quote(rest))
		}
		key, value := strings.ToLower(match[1]), match[2]
		place := slices.IndexFunc(unset, func(f field) bool { return f.key == key })
		if place < 0 {
			return fmt.Errorf("the key %s is unknown, or given twice", wire.Quote(key))
		}
		if value[0] == '"' {
			if value, err = strconv.Unquote(value); err != nil {
				return fmt.Errorf(`the value of %s has a \ that starts no escape; write it twice`, key)
			}
		}
		if err := unset[place].set(value); err != nil {
			return err
		}
		unset, rest = slices.Delete(unset, place, place+1), rest[len(match[0]):]
	}
	return nil
}

func checkOutage(d *types.Decision) error {
	switch {
	case d.As != types.Outage:
		return nil
	case d.Origin == "" || d.ServiceID == "" || d.From.IsZero() || d.To.IsZero():
		return errors.New("an outage needs origin=, service=, from= and to=")
	case d.To.Before(d.From):
		return errors.New("the outage ends before it starts")
	}
	origin, err := address.Among(d.Origin)
	if d.Origin = string(origin); err != nil {
		return fmt.Errorf("the origin %w", err)
	}
	return nil
}
