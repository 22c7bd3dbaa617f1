package gateway

// The steps that Guard takes once each, for a test to take twice.
var (
	Admit  = (*Gateway).admit
	Begin  = (*Gateway).begin
	Finish = (*Gateway).finish
)
