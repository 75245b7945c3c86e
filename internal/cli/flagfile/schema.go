package flagfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/cli"
)

type object = map[string]any

// Schema returns a JSON Schema of the file, in the draft that editors know best.
func (f Format) Schema(title string) []byte {
	properties := keys(f.Flags)
	properties["$schema"] = object{"type": "string", "description": "Where an editor finds this schema."}
	properties[f.Section.Key] = object{
		"type": "object", "description": sentence(f.Section.Usage), "propertyNames": object{"pattern": f.Section.Pattern},
		"additionalProperties": object{"type": "object", "properties": keys(f.Section.Flags("")), "additionalProperties": false},
	}
	text, _ := json.MarshalIndent(object{ // it is all maps and plain values
		"$schema": "http://json-schema.org/draft-07/schema#", "title": title,
		"type": "object", "properties": properties, "additionalProperties": false,
	}, "", "  ")
	text = listOfWords.ReplaceAllFunc(text, func(list []byte) []byte {
		words := bytes.Fields(list[1 : len(list)-1])
		return slices.Concat([]byte("["), bytes.Join(words, []byte(" ")), []byte("]"))
	})
	return append(text, '\n')
}

// listOfWords matches a list that formatters want on one line.
var listOfWords = regexp.MustCompile(`\[(\s+"\w+",?)+\s+\]`)

// keys describes each flag as a property of the schema.
func keys(flags *pflag.FlagSet) object {
	properties := object{}
	flags.VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(flag)
		property := shape(flag)
		property["description"] = sentence(strings.TrimSuffix(usage, "; repeatable"))
		switch value := flag.DefValue; {
		case value == "" || value == "[]" || value == "0":
		case json.Valid([]byte(value)) && property["type"] != "string":
			property["default"] = json.RawMessage(value)
		default:
			property["default"] = value
		}
		properties[flag.Name] = property
	})
	return properties
}

// shape describes the values that a flag takes.
func shape(flag *pflag.Flag) object {
	if choice, is := flag.Value.(*cli.Choice); is {
		return object{"enum": choice.Of}
	}
	switch kind := flag.Value.Type(); {
	case cli.Repeatable(flag):
		return object{"type": []string{"array", "string"}, "items": object{"type": "string"}}
	case kind == "bool":
		return object{"type": "boolean"}
	case kind == "number":
		return object{"type": "integer", "minimum": 1}
	case strings.Contains(kind, "int"):
		return object{"type": "integer"}
	case strings.HasPrefix(kind, "float"):
		return object{"type": "number"}
	case kind == "size":
		return object{"type": []string{"string", "integer"}, "pattern": `^[0-9]+ ?([KMGT]i)?B?$`}
	case kind == "duration":
		return object{"type": "string", "pattern": `^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`}
	}
	return object{"type": "string", "minLength": 1}
}

func sentence(usage string) string {
	first := min(len(usage), 1)
	return strings.ToUpper(usage[:first]) + usage[first:] + "."
}
