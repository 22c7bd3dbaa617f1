package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The members that a bundle has at most one of.
const (
	ManifestPath   = "manifest.jws"
	PolicyPath     = "agreement/policy.json"
	TermsPath      = "agreement/terms.txt"
	PartiesPath    = "agreement/parties.json"
	RequestPath    = "agreement/request.json"
	OfferPath      = "agreement/offer.json"
	MandatePath    = "agreement/mandate.jws"
	AcceptancePath = "agreement/acceptance.jws"
	ReceiptPath    = "agreement/receipt.jws"
)

// AgreementPaths lists the agreement's files in bundle order.
var AgreementPaths = []string{
	PolicyPath, TermsPath, PartiesPath, RequestPath, OfferPath, MandatePath, AcceptancePath, ReceiptPath,
}

// The limits of the format.
const (
	SegmentLines     = 1024
	MaxManifestBytes = 16 << 20
	MaxFileBytes     = 1 << 20
	MaxAuthorityAll  = 64 << 20
	MaxLineBytes     = 64 << 10
	MaxSegmentBytes  = 64 << 20
	MaxLogLines      = 10_000_000
	MaxBundleBytes   = 64 << 30
	MaxWindowBytes   = 128 << 20
)

// Manifest is the signed inventory. Its digest is the snapshot id.
type Manifest struct {
	Profile         string   `json:"profile"`
	SourceScope     string   `json:"source_scope"`
	Binding         Binding  `json:"binding"`
	AuthorityDigest Digest   `json:"authority_digest"`
	AgreementID     ID       `json:"agreement_id"`
	SnapshotAt      Time     `json:"snapshot_at"`
	Members         []Listed `json:"members"`
}

func (Manifest) Kind() Kind       { return KindManifest }
func (m Manifest) Cite() Citation { return Citation{KindManifest, m.AuthorityDigest, m.SnapshotAt} }

// Listed is one file in the inventory.
type Listed struct {
	Path   string `json:"path"`
	Bytes  Int    `json:"bytes"`
	Digest Digest `json:"digest"`
}

// List describes a file for the inventory.
func List(path string, data []byte) Listed { return Listed{path, Int(len(data)), DigestOf(data)} }

// Section is a part of the layout. Sections are numbered in bundle order.
type Section int

const (
	ManifestSection Section = iota
	AuthoritySection
	AgreementSection
	Payments
	Assets
	Statuses
	Admissions
	Reports
	// Outside is the section of a path that the layout does not have.
	Outside
)

// Logs lists the sections that are logs, in bundle order.
var Logs = []Section{Payments, Assets, Statuses, Admissions, Reports}

var folders = [...]string{
	"manifest", "authority", "agreement", "payments", "assets", "statuses", "admissions", "reports", "outside",
}

func (s Section) String() string { return folders[s] }

// IsLog reports whether the section's files are log segments.
func (s Section) IsLog() bool { return Payments <= s && s <= Reports }

// Path names an authority revision, or a segment of a log.
func (s Section) Path(number int) string { return fmt.Sprintf("%s/%06d%s", s, number, s.extension()) }

func (s Section) extension() string {
	if s == AuthoritySection {
		return ".json"
	}
	return ".jsonl"
}

// Locate turns a 0-based position in a whole log into a member and a 1-based line.
func (s Section) Locate(position int) (member string, line int) {
	return s.Path(position/SegmentLines + 1), position%SegmentLines + 1
}

// Place is where a path is in the layout.
type Place struct {
	Section Section
	Number  int // the revision, the segment, or the index in AgreementPaths
}

// PlaceOf locates a path.
func PlaceOf(path string) Place {
	if path == ManifestPath {
		return Place{}
	}
	if i := slices.Index(AgreementPaths, path); i >= 0 {
		return Place{AgreementSection, i}
	}
	folder, name, _ := strings.Cut(path, "/")
	section := Section(slices.Index(folders[:], folder))
	if section != AuthoritySection && !section.IsLog() {
		return Place{Section: Outside}
	}
	digits, hasExtension := strings.CutSuffix(name, section.extension())
	number, err := strconv.ParseUint(digits, 10, 32)
	if !hasExtension || len(digits) != 6 || err != nil || number == 0 {
		return Place{Section: Outside}
	}
	return Place{section, int(number)}
}

// Compare orders places as a bundle does.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Section, other.Section), cmp.Compare(p.Number, other.Number))
}

// ComparePaths orders paths as a bundle does, with unknown paths last.
func ComparePaths(a, b string) int { return cmp.Or(PlaceOf(a).Compare(PlaceOf(b)), cmp.Compare(a, b)) }

// Has reports whether a bundle of the profile may have that path of the layout.
func (p Profile) Has(path string) bool {
	section := PlaceOf(path).Section
	return (p.Paid || path != MandatePath && section != Payments) && (p.Asset || section != Assets)
}

// LineTooLong is the fault of a log line over [MaxLineBytes].
func LineTooLong(member string, line int) Faults {
	return At(member, line, Faultf(LimitExceeded, "the line is over the limit of %d KiB for a log line", MaxLineBytes>>10))
}
