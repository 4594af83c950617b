package registry

import (
	"errors"
	"fmt"
)

// ErrStale rejects a registration that was judged by a state which has changed since. It is judged again.
var ErrStale = errors.New("the subject changed while its new schema was checked")

// Code is an error code of Confluent's Schema Registry API. Its first three digits are the HTTP status.
type Code int

// The codes that the registry answers with.
const (
	SubjectNotFound       Code = 40401
	VersionNotFound       Code = 40402
	SchemaNotFound        Code = 40403
	SubjectSoftDeleted    Code = 40404
	SubjectNotSoftDeleted Code = 40405
	VersionSoftDeleted    Code = 40406
	VersionNotSoftDeleted Code = 40407
	NoSubjectConfig       Code = 40408
	NoSubjectMode         Code = 40409
	Incompatible          Code = 40901
	InvalidSchema         Code = 42201
	InvalidVersion        Code = 42202
	InvalidLevel          Code = 42203
	InvalidMode           Code = 42204
	NotPermitted          Code = 42205
	ReferenceExists       Code = 42206
	InvalidSubject        Code = 42208
	SchemaTooLarge        Code = 42209
	StoreFailed           Code = 50001
	TimedOut              Code = 50002
)

// Error is a refusal, as a client sees it.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Refuse returns an Error.
func Refuse(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// NoSubject is the refusal for a subject without versions. Some clients match its words.
func NoSubject(name string) error {
	return Refuse(SubjectNotFound, "Subject '%.1024s' not found.", name)
}
