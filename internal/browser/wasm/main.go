//go:build js && wasm

// Command wasm is the verifier that verify.html runs in a worker.
package main

import (
	"context"
	"fmt"
	"io"
	"syscall/js"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/browser"
)

// version is set by the command that builds the page.
var version string

func main() {
	js.Global().Set("odexaCheck", js.FuncOf(check))
	select {}
}

// check takes the arguments that worker.js gives it.
func check(_ js.Value, args []js.Value) any {
	chosen, profile, readSlice, post := args[0], args[1], args[2], args[3]
	request := browser.Request{Version: version, Profile: profile.String()}
	for i := range chosen.Length() {
		entry := chosen.Index(i)
		request.Files = append(request.Files, browser.File{
			Path:    entry.Get("path").String(),
			Choice:  entry.Get("choice").Int(),
			Content: file{entry.Get("file"), readSlice},
			Size:    int64(entry.Get("size").Float()),
		})
	}
	go browser.Check(context.Background(), request, func(message browser.Message) {
		text, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			panic(err) // the page then says that the check did not finish
		}
		post.Invoke(string(text))
	})
	return nil
}

// file reads a JavaScript File a slice at a time, so that a large one is never held whole.
type file struct{ value, readSlice js.Value }

func (f file) ReadAt(data []byte, offset int64) (int, error) {
	slice := f.readSlice.Invoke(f.value, offset, len(data))
	if slice.Type() == js.TypeString {
		return 0, fmt.Errorf("the browser cannot read the file, which may have changed since it was chosen; "+
			"choose it again (%s)", slice.String())
	}
	n := js.CopyBytesToGo(data, slice)
	if n < len(data) {
		return n, io.EOF
	}
	return n, nil
}
