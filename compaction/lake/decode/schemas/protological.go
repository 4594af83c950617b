package schemas

import (
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/logical"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// fieldMetaNumber is the number of the option confluent.field_meta.
const fieldMetaNumber = 1088

// metaMessage is confluent.Meta, the type of that option.
var metaMessage = sync.OnceValue(func() protoreflect.MessageDescriptor {
	file, err := new(protoFiles).find("confluent/meta.proto")
	if err != nil {
		panic(err)
	}
	linked, err := protodesc.NewFile(file.FileDescriptorProto, protoregistry.GlobalFiles)
	if err != nil {
		panic(err)
	}
	return linked.Messages().ByName("Meta")
})

// logicalOfMessage returns what the messages that Connect's converter writes for logical types stand for.
func logicalOfMessage(d *protoDeclaration) *tape.Logical {
	switch {
	case d.name == ".google.type.Date":
		return logical.GoogleDate
	case d.name == ".google.type.TimeOfDay":
		return logical.GoogleTime
	case d.message.GetName() == "VariableScaleDecimal" && hasFields(d.message, "scale", "value"):
		return logical.Named(logical.VariableScaleDecimal, nil, tape.Struct)
	}
	return nil
}

func hasFields(message *messageProto, first, second string) bool {
	fields := message.GetField()
	return len(fields) == 2 && fields[0].GetName() == first && fields[1].GetName() == second
}

// logicalOfField returns what a field's options say that its values stand for, or nil.
func logicalOfField(f *protoField, declared *fieldProto) *tape.Logical {
	if declared.GetOptions() == nil {
		return nil
	}
	params, kind := metaParams(declared.GetOptions()), f.valueType().Kind
	switch {
	case f.message != nil && f.message.form == protoDecimal:
		return logical.DecimalOf(params["precision"], params["scale"], kind)
	case kind < tape.Struct:
		return logical.Named(params["connect.name"], params, kind)
	}
	return nil
}

// metaParams returns the params of a field's confluent.field_meta. An option that does not parse has none.
func metaParams(options *descriptorpb.FieldOptions) map[string]string {
	meta := dynamicpb.NewMessage(metaMessage())
	// In a schema that came as text, the option is still text.
	for _, option := range options.GetUninterpretedOption() {
		name, text := option.GetName(), option.GetAggregateValue()
		if len(name) == 0 || strings.TrimPrefix(name[0].GetNamePart(), ".") != "confluent.field_meta" {
			continue
		}
		if len(name) > 1 {
			text = name[1].GetNamePart() + " {" + text + "}"
		}
		part := dynamicpb.NewMessage(metaMessage())
		if (prototext.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(text), part) == nil {
			proto.Merge(meta, part)
		}
	}
	// In one that came as a descriptor, it is a field that the library does not know.
	for unknown := options.ProtoReflect().GetUnknown(); len(unknown) > 0; {
		number, wire, size := protowire.ConsumeField(unknown)
		if size < 0 {
			break
		}
		if number == fieldMetaNumber && wire == protowire.BytesType {
			encoded, _ := protowire.ConsumeBytes(unknown[protowire.SizeTag(number):])
			_ = proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded, meta)
		}
		unknown = unknown[size:]
	}
	params := map[string]string{}
	meta.Get(metaMessage().Fields().ByName("params")).Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		params[key.String()] = value.String()
		return true
	})
	return params
}
