package archive

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// TestMain keeps the indexes of buckets out of the user's cache.
func TestMain(m *testing.M) {
	cache := must(os.MkdirTemp("", "odexa-cache-"))
	defer os.RemoveAll(cache)
	os.Setenv(s3.CacheVariable, cache)
	s3test.SetEnv()
	m.Run()
}

// TestTheSameInABucket runs again tests that do not reach into a SQLite file.
func TestTheSameInABucket(t *testing.T) {
	t.Parallel()
	for _, test := range []func(*testing.T){
		TestCorpusComesBackByteForByteOrLeavesNothing,
		TestEveryProfileKeepsItsSnapshotIDFromStoreToExport,
		TestSameSnapshotUnderAnotherSignatureOrPackingChangesNothing,
		TestSnapshotFromTheFutureIsRefused,
		TestANightIsOneCommitAndABadBundleStopsNoOther,
		TestAnImportCancelledAfterItsCommitSaysThatItWasStored,
		TestForksAreFoundInAnyOrderOfImport,
		TestPartyTrustFollowsTodaysTrustFile,
		TestOnlyUnfinishedAgreementsGoStale,
		TestAcknowledgedForkStaysGreenUntilTheNextRewrite,
		TestLineSignedAnewIsNoFork,
		TestOneOfferUnderTwoAgreementIDsIsAFork,
		TestCopyGivesTheSameHeadAndMergesTwoArchives,
		TestCopyFindsAForkBetweenTwoArchives,
		TestUntrustedSnapshotsAreCopiedOnlyOnRequestAndNeverListedAsSound,
		TestAWrongReplyLeavesTheArchiveAsItWas,
		TestExportGivesTheEarliestStampWithTheSignatureItCovers,
		TestAStolenKeyVoidsOnlyWhatCameAfterAndSummariesFallBack,
		TestAPartialCheckStillNamesTheSilentProvider,
		TestAPackHasOneCompanyAndSaysWhatTrustLeavesOut,
		TestSinceFindsAForkWithAnyEarlierSnapshot,
		TestKeptRecordsAreHeldAgainstEveryAgreement,
		TestAGrowingBreachIsNotNewButAGapThatReturnsIs,
		TestARefusedSnapshotRaisesItsAlarmButAccusesNoOne,
		TestABreachThatIsSignedAnewAfterATheftIsListedWithoutASecondAlarm,
		TestAForkThatNamesAnotherCompanyLeavesNeitherClean,
		TestAPackWithholdsTheSideOfAForkThatIsAnotherCompanys,
		TestAMonthIsInDoubtIfAnyAgreementWithAPartInItIs,
		TestAForkIsNewOnceAndHidesNothing,
	} {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(filepath.Ext(name), ".Test"), test)
	}
}

// newPlace is a bucket for a test with "Bucket" in its name, and otherwise a file.
func newPlace(t testing.TB) string {
	if strings.Contains(t.Name(), "Bucket") {
		return s3test.New(s3test.Plain).URL()
	}
	return filepath.Join(t.TempDir(), "a.db")
}

// bucket returns nil for a file.
func (f file) bucket() *s3test.Bucket { return s3test.Named(f.path) }

func bytesOf(b *s3test.Bucket) (all []byte) {
	for _, key := range b.Keys("") {
		all = fmt.Appendf(all, "%s\n%s\n", key, b.Get(key))
	}
	return all
}

// leftBehind lists the files or objects in the archive's place.
func (f file) leftBehind() []string {
	if b := f.bucket(); b != nil {
		return b.Keys("")
	}
	return must(filepath.Glob(filepath.Join(filepath.Dir(f.path), "*")))
}
