package custody

import (
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Places lists the custody folders of a workspace, as package collect makes one.
func Places(dir string) ([]Place, error) {
	folders, err := workspace.Workspace(dir).Folders()
	return placesAmong(folders), err
}

// Find lists the custody folders that a workspace has for one URL, newest first. The URL may be spelt in any way that
// package collect takes.
func Find(dir, url string) ([]Place, error) {
	space := workspace.Workspace(dir)
	origin, err := space.Origin()
	if err != nil {
		return nil, err
	}
	resource, err := workspace.Spell(origin, url)
	if err != nil {
		return nil, err
	}
	places := placesAmong(space.FoldersOf(resource))
	slices.Reverse(places)
	return places, nil
}

func placesAmong(folders []string) (places []Place) {
	for _, folder := range folders {
		if place := (Place{Agreement: folder}); place.Exists() {
			places = append(places, place)
		}
	}
	return places
}

// ReadURL is [Executor.Read] for the newest active copy of a URL in a workspace.
func (k Keeper) ReadURL(dir, url string) (Copy, []byte, error) {
	places, err := Find(dir, url)
	if err != nil {
		return Copy{}, nil, err
	}
	for _, place := range places {
		newest, content, err := k.readNewest(place)
		if err != nil || newest.ID != "" {
			return newest, content, err
		}
	}
	return Copy{}, nil, fmt.Errorf(
		"%s holds no copy of %s: it was never collected, lives elsewhere, or has been deleted", dir, wire.Quote(url))
}

func (k Keeper) readNewest(place Place) (Copy, []byte, error) {
	e, err := k.Open(place)
	if err != nil {
		return Copy{}, nil, err
	}
	defer e.Close()
	status, err := e.Status()
	newest, found := status.Newest()
	if !found {
		return Copy{}, nil, err
	}
	content, err := e.Read(newest.ID)
	return newest, content, err
}

// Unwatched counts the copies in a workspace's folders that no running keeper will delete.
func Unwatched(dir string) (copies int, err error) {
	if workspace.IsWatched(dir) {
		return 0, nil
	}
	folders, err := workspace.Workspace(dir).Folders()
	for _, folder := range folders {
		if held := (Place{Agreement: folder}).CopyFiles(); held > 0 && !workspace.IsWatched(folder) {
			copies += held
		}
	}
	return copies, err
}

// CopyFiles counts the files of copies in the folder, whatever its journal says of them.
func (p Place) CopyFiles() int {
	ids, _ := idsIn(p.Dir(), copySuffix) // one that cannot be read fails when it is opened
	return len(ids)
}
