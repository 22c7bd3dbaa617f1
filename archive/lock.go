package archive

import "github.com/odexaevidence/odexa-evidence/internal/archive/storage"

// Lock is the Object Lock that a bucket puts on each new object.
type Lock struct {
	// Mode is "compliance", or "governance", which yields to a user who may bypass it.
	Mode string `json:"mode"`
	// The period is in either days or years, and the other is 0.
	Days  int `json:"days"`
	Years int `json:"years"`
}

func (r *Report) setLock(lock *storage.Lock) {
	if lock == nil {
		return
	}
	r.Locked = new(lock.Mode == "compliance")
	if lock.Mode != "" {
		r.Lock = new(Lock(*lock))
	}
}
