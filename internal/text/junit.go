package text

import (
	"encoding/xml"
	"io"
	"strings"
)

// Case is one thing that was checked. It passed if Failure and Error are empty.
// The first line of either is its summary.
type Case struct {
	Name    string
	Failure string // it was checked, and is faulty or flagged
	Error   string // it could not be checked
	Output  string
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite struct {
		junitCounts
		Cases []junitCase `xml:"testcase"`
	} `xml:"testsuite"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// problem counts text, and returns it as an element, unless it is empty.
func problem(text string, count *int) *junitProblem {
	if text == "" {
		return nil
	}
	*count++
	summary, _, _ := strings.Cut(text, "\n")
	return &junitProblem{Plain(summary), PlainLines(text)}
}

// JUnit writes cases as one suite of JUnit XML.
func JUnit(w io.Writer, suite string, cases []Case) error {
	var file junitFile
	file.Name = suite
	file.Tests = len(cases)
	for _, c := range cases {
		file.Suite.Cases = append(file.Suite.Cases,
			junitCase{
				Plain(c.Name), suite, problem(c.Failure, &file.Failures),
				problem(c.Error, &file.Errors), PlainLines(c.Output),
			})
	}
	file.Suite.junitCounts = file.junitCounts
	text, err := xml.MarshalIndent(file, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}

// CaseOf is a case whose text is what write prints.
func CaseOf(name string, failed bool, write func(io.Writer)) Case {
	var text strings.Builder
	write(&text)
	if failed {
		return Case{Name: name, Failure: text.String()}
	}
	return Case{Name: name, Output: text.String()}
}
