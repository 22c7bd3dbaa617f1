package rules

import "fmt"

// Money words an amount so that no one takes it for whole units of the currency.
func Money[Amount ~int64, Currency ~string](amount Amount, currency Currency) string {
	if amount == 1 {
		return fmt.Sprintf("1 minor unit of %s", currency)
	}
	return fmt.Sprintf("%d minor units of %s", amount, currency)
}
