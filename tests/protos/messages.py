"""Seeded messages with every field filled."""

from google.protobuf.descriptor import FieldDescriptor as Field

from tfwire.protos.pool import CLASSES

OURS = {
    name: cls for name, cls in CLASSES.items() if "google" not in name and not cls.DESCRIPTOR.GetOptions().map_entry
}


def _scalar(field, rng):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    return {
        Field.CPPTYPE_STRING: rng.randbytes(5) if field.type == Field.TYPE_BYTES else 'é"\n' + str(rng.random()),
        Field.CPPTYPE_BOOL: True,
        Field.CPPTYPE_DOUBLE: rng.random(),
        Field.CPPTYPE_FLOAT: rng.randrange(1000) / 8,
        Field.CPPTYPE_INT32: -rng.getrandbits(31),
        Field.CPPTYPE_INT64: -rng.getrandbits(63),
        Field.CPPTYPE_UINT32: rng.getrandbits(32),
        Field.CPPTYPE_UINT64: rng.getrandbits(64),
    }[field.cpp_type]


def fill(message, rng, depth=2):
    name = message.DESCRIPTOR.full_name
    if name == "google.protobuf.Any":
        message.Pack(CLASSES["tensorflow.VersionDef"](producer=3))
    elif name == "google.protobuf.Value":
        message.number_value = 1.5
    elif depth:
        for field in rng.sample(list(message.DESCRIPTOR.fields), len(message.DESCRIPTOR.fields)):
            held = getattr(message, field.name)
            if field.message_type and field.message_type.GetOptions().map_entry:
                key, value = field.message_type.fields
                if value.message_type:
                    fill(held[_scalar(key, rng)], rng, depth - 1)
                else:
                    held[_scalar(key, rng)] = _scalar(value, rng)
            elif field.message_type:
                fill(held if hasattr(held, "DESCRIPTOR") else held.add(), rng, depth - 1)
            elif hasattr(held, "extend"):
                held.extend([_scalar(field, rng), _scalar(field, rng)])
            else:
                setattr(message, field.name, _scalar(field, rng))
    return message
