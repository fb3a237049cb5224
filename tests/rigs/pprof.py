"""Small pprof files, written apart from the product."""


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def message(*fields):
    """A protobuf message. Each field is a tag, and a number or bytes."""
    return b"".join(_varint(tag << 3) + _varint(value) if isinstance(value, int) else
                    _varint(tag << 3 | 2) + _varint(len(value)) + value for tag, value in fields)


def pprof_of(event, unit, weights, **labels):
    """`weights` is by function, and every sample has the labels."""
    strings = ["", event, unit, *weights, *labels, *labels.values()]
    tags = [(3, message((1, strings.index(key)), (2, strings.index(value))))
            for key, value in labels.items()]
    fields = [(1, message((1, 1), (2, 2)))]
    for number, (name, weight) in enumerate(weights.items(), 1):
        fields += [(2, message((1, number), (2, weight), *tags)),
                   (4, message((1, number), (4, message((1, number))))),
                   (5, message((1, number), (2, strings.index(name))))]
    return message(*fields, *((6, text.encode()) for text in strings))


def pprof_of_samples(samples):
    """10 ms of CPU time in `work` for each, which is a dict of its labels."""
    strings = {"": 0, "cpu": 1, "nanoseconds": 2, "work": 3}
    fields = [(1, message((1, 1), (2, 2))), (4, message((1, 1), (4, message((1, 1))))),
              (5, message((1, 1), (2, 3)))]
    for labels in samples:
        pairs = [[strings.setdefault(text, len(strings)) for text in pair]
                 for pair in labels.items()]
        tags = [(3, message((1, key), (2, value))) for key, value in pairs]
        fields.append((2, message((1, 1), (2, 10**7), *tags)))
    return message(*fields, *((6, text.encode()) for text in strings))


def packed(numbers):
    return b"".join(map(_varint, numbers))


def pprof_of_stacks(names, stacks, path=""):
    """One sample for each stack, which lists indices into `names`, outermost first."""
    ids = [_varint(number + 1) for number in range(len(names))]
    fields = [(1, message((1, 1), (2, 2)))]
    fields += [(2, message((1, b"".join([ids[frame] for frame in reversed(stack)])), (2, 1)))
               for stack in stacks]
    for number in range(1, len(names) + 1):
        fields += [(4, message((1, number), (4, message((1, number))))),
                   (5, message((1, number), (2, number + 3), (4, 3)))]
    strings = ["", "samples", "count", path, *names]
    return message(*fields, *((6, text.encode()) for text in strings))
