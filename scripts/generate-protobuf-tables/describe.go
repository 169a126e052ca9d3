// Reads kinds as "apiVersion kind" lines, and prints the layout of their messages as JSON.
// Only the Go types tell both a field's number and what JSON makes of it when it is empty.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"

	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	registration "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

type description struct {
	Kinds    map[string]string `json:"kinds"`
	Messages map[string]string `json:"messages"`
}

// Types with a JSON form of their own, which the decoder knows by name.
var customJsonForms = []string{
	"FieldsV1", "IntOrString", "JSON", "JSONSchemaPropsOrArray", "JSONSchemaPropsOrBool",
	"JSONSchemaPropsOrStringArray", "MicroTime", "Quantity", "RawExtension", "Time", "ExtraValue",
}

func main() {
	check(extensions.AddToScheme(scheme.Scheme))
	check(registration.AddToScheme(scheme.Scheme))
	check(meta.AddMetaToScheme(scheme.Scheme))
	all := description{map[string]string{}, map[string]string{}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		apiVersion, kind, _ := strings.Cut(lines.Text(), " ")
		object, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(apiVersion, kind))
		check(err)
		all.Kinds[lines.Text()] = all.message(reflect.TypeOf(object).Elem())
	}
	check(json.NewEncoder(os.Stdout).Encode(all))
}

func (all description) message(t reflect.Type) string {
	folder := t.PkgPath()
	id := fmt.Sprintf("%s.%s.%s", path.Base(path.Dir(folder)), path.Base(folder), t.Name())
	if _, seen := all.Messages[id]; seen {
		return id
	}
	all.Messages[id] = ""
	var fields []string
	for i := range t.NumField() {
		// An object's type travels in the envelope.
		if field := t.Field(i); field.Type != reflect.TypeFor[meta.TypeMeta]() {
			fields = append(fields, all.field(t, field))
		}
	}
	all.Messages[id] = strings.Join(fields, ", ")
	return id
}

func (all description) field(owner reflect.Type, field reflect.StructField) string {
	wire := strings.Split(field.Tag.Get("protobuf"), ",")
	options := strings.Split(field.Tag.Get("json"), ",")
	name, kind := options[0], field.Type.Kind()
	if len(wire) < 2 || name == "-" || (name == "" && (!field.Anonymous || kind != reflect.Struct)) {
		log.Fatalf("%s.%s is not in both forms", owner, field.Name)
	}
	omitsEmpty, omitsZero := slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")
	switch {
	case name == "":
		name = "..."
	case omitsZero && field.Type != reflect.TypeFor[meta.Time]():
		log.Fatalf("%s.%s: omitzero is understood for times only", owner, field.Name)
	case omitsZero || (omitsEmpty && kind != reflect.Pointer && kind != reflect.Struct):
		name += "?"
	case !omitsEmpty && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map):
		name += "!"
	}
	return fmt.Sprintf("%s %s %s", wire[1], name, all.typeOf(field.Type))
}

func (all description) typeOf(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if slices.Contains(customJsonForms, t.Name()) {
		if t.Name() == "JSONSchemaPropsOrArray" {
			all.message(reflect.TypeFor[extensions.JSONSchemaProps]())
		}
		return t.Name()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
		log.Fatalf("%s has a JSON form of its own; teach it to the decoder", t)
	}
	switch t.Kind() {
	case reflect.String, reflect.Bool, reflect.Float64:
		return t.Kind().String()
	case reflect.Int32, reflect.Int64:
		return "int"
	case reflect.Struct:
		return all.message(t)
	case reflect.Map:
		return "{}" + all.typeOf(t.Elem())
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "bytes"
		}
		return "[]" + all.typeOf(t.Elem())
	}
	log.Fatalf("no wire type for %s", t)
	return ""
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
