package wire

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ShapeError says where a JSON text departs from its type.
type ShapeError struct {
	Path   string // such as services[0].keys; empty for the whole text
	Offset int64  // bytes read when the error was found
	Reason string
}

func (e *ShapeError) Error() string {
	if e.Path == "" {
		return "the JSON " + e.Reason
	}
	return strings.TrimPrefix(e.Path, ".") + " " + e.Reason
}

// Line returns the 1-based line of data at which the error was found.
func (e *ShapeError) Line(data []byte) int {
	return 1 + bytes.Count(data[:min(int(e.Offset), len(data))], []byte("\n"))
}

// Decode reads one closed JSON value, by rules that no JSON library applies on
// its own: a member is required unless its tag says omitzero; null is allowed only
// for a pointer without omitzero; no other member is allowed; and numbers are
// plain non-negative integers. Strings go through UnmarshalText, and a struct or
// slice with a Validate method is validated. The error is a [*ShapeError].
func Decode[T any](data []byte) (*T, error) {
	value := new(T)
	err := scan(data, func(d *jsontext.Decoder) error {
		return decoderFor(reflect.TypeFor[T]())(d, reflect.ValueOf(value).Elem())
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}

// Encode writes value as compact JSON. It is for types that cannot fail to
// marshal: those of this package, and structs made of them.
func Encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(fmt.Sprintf("wire: %T cannot be encoded: %v", value, err))
	}
	return data
}

// Parse reads one value, such as an [ID] or a [Digest], from plain text.
func Parse[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (T, error) {
	var value T
	if err := P(&value).UnmarshalText([]byte(text)); err != nil {
		return value, fmt.Errorf("%s %w", Quote(text), err)
	}
	return value, nil
}

var tokenizers = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// scan runs read over data, which must hold one JSON value and nothing more.
func scan(data []byte, read func(*jsontext.Decoder) error) error {
	if bytes.HasPrefix(data, []byte("\uFEFF")) {
		return &ShapeError{Reason: "begins with a byte order mark, which an editor may have added"}
	}
	d := tokenizers.Get().(*jsontext.Decoder)
	defer tokenizers.Put(d)
	// Closed objects find repeated names themselves, and faster.
	d.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	err := read(d)
	if err == nil {
		if _, err := d.ReadToken(); err == io.EOF {
			return nil
		}
		err = errors.New("is followed by more text")
	}
	return locate(d, err, "")
}

// locate makes err a ShapeError, and puts step before its path.
func locate(d *jsontext.Decoder, err error, step string) error {
	shape, ok := err.(*ShapeError)
	if !ok {
		shape = &ShapeError{Offset: d.InputOffset(), Reason: err.Error()}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			shape.Offset, shape.Reason = syntax.ByteOffset, "is not valid: "+syntax.Err.Error()
		} else if err == io.EOF {
			shape.Reason = "is empty"
		}
	}
	shape.Path = step + shape.Path
	return shape
}

type decoder func(*jsontext.Decoder, reflect.Value) error

type validator interface{ Validate() error }

var decoders sync.Map // reflect.Type → decoder

func decoderFor(t reflect.Type) decoder {
	if known, ok := decoders.Load(t); ok {
		return known.(decoder)
	}
	decode := newDecoder(t)
	if t.Kind() != reflect.Pointer && reflect.PointerTo(t).Implements(reflect.TypeFor[validator]()) {
		unvalidated := decode
		decode = func(d *jsontext.Decoder, v reflect.Value) error {
			if err := unvalidated(d, v); err != nil {
				return err
			}
			return v.Addr().Interface().(validator).Validate()
		}
	}
	decoders.Store(t, decode)
	return decode
}

func newDecoder(t reflect.Type) decoder {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return decodeText
	}
	switch t.Kind() {
	case reflect.String:
		return decodeString
	case reflect.Bool:
		return decodeBool
	case reflect.Int, reflect.Int64:
		if t == reflect.TypeFor[Seconds]() {
			return integerDecoder(maxSeconds)
		}
		return integerDecoder(MaxInt)
	case reflect.Pointer:
		element := decoderFor(t.Elem())
		return func(d *jsontext.Decoder, v reflect.Value) error {
			v.Set(reflect.New(t.Elem()))
			return element(d, v.Elem())
		}
	case reflect.Slice:
		return arrayDecoder(t)
	case reflect.Struct:
		return objectDecoder(t)
	}
	panic("wire: no decoder for " + t.String())
}

// readString returns bytes that are valid until the next read.
func readString(d *jsontext.Decoder) ([]byte, error) {
	raw, err := d.ReadValue()
	switch {
	case err != nil:
		return nil, err
	case raw[0] != '"':
		return nil, errors.New("must be a string")
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	}
	return jsontext.AppendUnquote(nil, raw)
}

func decodeText(d *jsontext.Decoder, v reflect.Value) error {
	text, err := readString(d)
	if err != nil {
		return err
	}
	return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(text)
}

func decodeString(d *jsontext.Decoder, v reflect.Value) error {
	text, err := readString(d)
	v.SetString(string(text))
	return err
}

func decodeBool(d *jsontext.Decoder, v reflect.Value) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != 't' && token.Kind() != 'f' {
		return errors.New("must be true or false")
	}
	v.SetBool(token.Bool())
	return nil
}

func integerDecoder(most uint64) decoder {
	return func(d *jsontext.Decoder, v reflect.Value) error {
		raw, err := d.ReadValue()
		if err != nil {
			return err
		}
		n, err := strconv.ParseUint(string(raw), 10, 64)
		if err != nil || n > most {
			return fmt.Errorf("must be a whole number from 0 to %d, with no sign, fraction, exponent or quotes", most)
		}
		v.SetInt(int64(n))
		return nil
	}
}

func open(d *jsontext.Decoder, kind jsontext.Kind, name string) error {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != kind {
		return errors.New("must be " + name)
	}
	return err
}

func arrayDecoder(t reflect.Type) decoder {
	element := decoderFor(t.Elem())
	// An empty array is not nil, so that it can be told from an absent one.
	empty := reflect.MakeSlice(t, 0, 0)
	return func(d *jsontext.Decoder, v reflect.Value) error {
		if err := open(d, '[', "an array"); err != nil {
			return err
		}
		v.Set(empty)
		for i := 0; d.PeekKind() != ']'; i++ {
			v.Grow(1)
			v.SetLen(i + 1)
			if err := element(d, v.Index(i)); err != nil {
				return locate(d, err, fmt.Sprintf("[%d]", i))
			}
		}
		_, err := d.ReadToken()
		return err
	}
}

type member struct {
	name               string
	index              []int
	optional, nullable bool
	decode             decoder
}

func membersOf(t reflect.Type) []member {
	var members []member
	for _, field := range reflect.VisibleFields(t) {
		if field.Anonymous || !field.IsExported() {
			continue
		}
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		optional := option == "omitzero"
		nullable := !optional && field.Type.Kind() == reflect.Pointer
		members = append(members, member{name, field.Index, optional, nullable, decoderFor(field.Type)})
	}
	return members
}

func (m *member) read(d *jsontext.Decoder, object reflect.Value) (err error) {
	if m.nullable && d.PeekKind() == 'n' {
		_, err = d.ReadToken()
	} else {
		err = m.decode(d, object.FieldByIndex(m.index))
	}
	if err != nil {
		return locate(d, err, "."+m.name)
	}
	return nil
}

func objectDecoder(t reflect.Type) decoder {
	members := membersOf(t)
	return func(d *jsontext.Decoder, v reflect.Value) error {
		if err := open(d, '{', "an object"); err != nil {
			return err
		}
		var seen uint64
		for i := 0; d.PeekKind() != '}'; i++ {
			name, err := readString(d)
			if err != nil {
				return err
			}
			// Writers mostly keep the listed order, so try the next member first.
			if i >= len(members) || members[i].name != string(name) {
				i = slices.IndexFunc(members, func(m member) bool { return m.name == string(name) })
			}
			switch {
			case i < 0:
				return fmt.Errorf("has the unknown member %s", Quote(string(name)))
			case seen&(1<<i) != 0:
				return fmt.Errorf("repeats the member %q", name)
			}
			seen |= 1 << i
			if err := members[i].read(d, v); err != nil {
				return err
			}
		}
		if _, err := d.ReadToken(); err != nil {
			return err
		}
		for i := range members {
			if seen&(1<<i) == 0 && !members[i].optional {
				return fmt.Errorf("lacks the member %q", members[i].name)
			}
		}
		return nil
	}
}
