package remotekey

import (
	"strings"
	"testing"
)

func TestATokenGoesUnencryptedToLoopbackOnly(t *testing.T) {
	for address, usable := range map[string]bool{
		"https://vault.example:8200": true, "http://127.0.0.1:8200": true, "http://localhost:8200/": true,
		"http://vault.example:8200": false, "https://me:hunter2@vault.example": false, "hunter2": false,
	} {
		_, err := vaultAddress(address)
		if (err == nil) != usable || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}
