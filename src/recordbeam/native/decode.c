/* Finding and unpacking the tensors of Record messages that are laid out as expected.
 * Anything else (unknown fields, unpacked repeats, several parts) is left to the protobuf library. */
#include "loops.h"

enum { FLOAT64 = 0x1A, INT32 = 0x3A, UID = 0x1A, METADATA = 0x22, CONFIGURATION = 0x2A };
enum { VALUES_AT, VALUES_BYTES, KEYS_AT, KEYS_BYTES, COUNT, SLOT }; /* int64s for each tensor */

typedef struct { const uint8_t *at, *end; } Span;

typedef struct {
    int map_tag, type_tag, sparse;
    long long inner; /* if not 0, the shape starts with count / inner */
    const char *name, *shape;
    Py_ssize_t name_size, shape_size;
} Expected;

static inline int take_varint(Span *s, uint64_t *value) {
    uint64_t v = 0;
    for (int shift = 0; shift < 70 && s->at < s->end; shift += 7) {
        uint8_t byte = *s->at++;
        v |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) {
            *value = v;
            return 1; /* Bits past the 64th are dropped, as protobuf drops them. */
        }
    }
    return 0;
}

/* Takes the next field if it has this tag. Otherwise leaves `s` alone, and `body` empty. */
static inline int take_field(Span *s, int tag, Span *body) {
    body->at = body->end = s->at;
    if (s->at == s->end || *s->at != tag) return 0;
    Span rest = {s->at + 1, s->end};
    uint64_t length;
    if (!take_varint(&rest, &length) || rest.at - s->at > 5) return 0;
    if (length > (uint64_t)(rest.end - rest.at)) return 0;
    body->at = rest.at;
    s->at = body->end = rest.at + length;
    return 1;
}

static inline int equals(Span s, const char *bytes, Py_ssize_t size) {
    return s.end - s.at == size && !memcmp(s.at, bytes, size);
}

static int64_t count_varints(Span s) {
    uint32_t count = 0;
    const uint64_t ones = 0x0101010101010101u;
    const uint8_t *p = s.at;
    for (; s.end - p >= 8; p += 8) count += (uint32_t)((~load64(p) >> 7 & ones) * ones >> 56);
    for (; p < s.end; p++) count += *p < 128;
    return s.at < s.end && s.end[-1] >= 128 ? -1 : (int64_t)count;
}

static int locate_tensor(const uint8_t *base, Span value, const Expected *e, int64_t *slot) {
    Span tensor, values, keys, shape;
    if (!take_field(&value, e->type_tag, &tensor) || value.at != value.end) return 0;
    take_field(&tensor, 0x0A, &values);
    take_field(&tensor, 0x12, &keys);
    take_field(&tensor, 0x1A, &shape);
    int64_t bytes = values.end - values.at, shift = e->type_tag == FLOAT64 ? 3 : 2;
    int64_t count = e->type_tag == INT32 ? count_varints(values)
        : bytes & ((1 << shift) - 1) ? -1 : bytes >> shift;
    if (tensor.at != tensor.end || count < 0) return 0;
    if (count_varints(keys) != (e->sparse ? count : 0)) return 0;
    uint64_t lead;
    if (e->inner && (!take_varint(&shape, &lead) || count % e->inner
                     || lead != (uint64_t)(count / e->inner)))
        return 0;
    slot[VALUES_AT] = values.at - base;
    slot[VALUES_BYTES] = bytes;
    slot[KEYS_AT] = keys.at - base;
    slot[KEYS_BYTES] = keys.end - keys.at;
    slot[COUNT] = count;
    return equals(shape, e->shape, e->shape_size);
}

/* The slot after the tensors' holds the uid's span, and in COUNT whether there is one. */
static int locate_record(const uint8_t *base, Span record, const Expected *expected, int64_t width,
                         int64_t *slots) {
    Span entry, name, value;
    for (int64_t t = 0; t < width; t++) slots[t * SLOT + COUNT] = -1;
    for (int64_t found = 0; found < width; found++) {
        int tag = record.at < record.end ? *record.at : 0;
        if (!take_field(&record, tag, &entry) || !take_field(&entry, 0x0A, &name)
            || !take_field(&entry, 0x12, &value) || entry.at != entry.end)
            return 0;
        int64_t t = found; /* Entries usually come in the expected order. */
        while (expected[t].map_tag != tag || !equals(name, expected[t].name, expected[t].name_size))
            if ((t = (t + 1) % width) == found) return 0;
        if (slots[t * SLOT + COUNT] >= 0) return 0;
        if (!locate_tensor(base, value, &expected[t], slots + t * SLOT)) return 0;
    }
    int64_t *uid = slots + width * SLOT;
    uid[COUNT] = take_field(&record, UID, &value);
    uid[VALUES_AT] = value.at - base;
    uid[VALUES_BYTES] = value.end - value.at;
    take_field(&record, METADATA, &value);
    take_field(&record, CONFIGURATION, &value);
    return record.at == record.end;
}

/* locate_tensors(data, offsets, expected, has_uid) -> int64 [records, tensors + 1, SLOT],
 * for the records before the first that differs from what is expected. */
PyObject *locate_tensors(PyObject *self, PyObject *args) {
    Py_buffer data, offsets;
    PyObject *specs, *result = NULL;
    int has_uid;
    Vec found = {0};
    if (!PyArg_ParseTuple(args, "y*y*O!p", &data, &offsets, &PyTuple_Type, &specs, &has_uid))
        return NULL;
    int64_t width = PyTuple_Size(specs), stride = (width + 1) * SLOT;
    Expected *expected = calloc(width + 1, sizeof *expected);
    int64_t *slots = calloc(stride, 8);
    if (!expected || !slots) {
        PyErr_NoMemory();
        goto done;
    }
    for (int64_t t = 0; t < width; t++) {
        Expected *e = &expected[t];
        PyObject *name, *shape;
        if (!PyArg_ParseTuple(PyTuple_GetItem(specs, t), "iipLSS", &e->map_tag, &e->type_tag,
                              &e->sparse, &e->inner, &name, &shape))
            goto done;
        e->name = PyBytes_AsString(name);
        e->name_size = PyBytes_Size(name);
        e->shape = PyBytes_AsString(shape);
        e->shape_size = PyBytes_Size(shape);
    }
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *base = data.buf;
    for (int64_t row = 0; row < offsets.len / 8 - 1; row++) {
        int64_t at = item(&offsets, row);
        if (!inside(at, 8, data.len)) break;
        int64_t length = load32(base + at + 4);
        if (length > MAX_PAYLOAD || !inside(at + 8, length, data.len)) break;
        Span record = {base + at + 8, base + at + 8 + length};
        if (!locate_record(base, record, expected, width, slots)) break;
        if (slots[width * SLOT + COUNT] != has_uid) break;
        for (int64_t i = 0; i < stride; i++) push(&found, slots[i]);
    }
    Py_END_ALLOW_THREADS
    result = vec_finish(&found);
done:
    free(expected);
    free(slots);
    PyBuffer_Release(&data);
    PyBuffer_Release(&offsets);
    return result;
}

/* Returns the end of the items written, or NULL. Inlined for each size. */
static inline uint8_t *unpack_span(Span s, uint8_t *p, const uint8_t *full, int size,
                                   uint64_t *greatest) {
    uint64_t most = *greatest, v;
    for (; s.at < s.end; p += size) {
        uint32_t word = s.end - s.at >= 4 ? load32(s.at) : 0;
        if ((word & 0x808080) == 0x008080) { /* The usual key has three bytes. */
            v = (word & 0x7F) | (word >> 1 & 0x3F80) | (word >> 2 & 0x1FC000);
            s.at += 3;
        } else if (!take_varint(&s, &v)) return NULL;
        if (p == full) return NULL;
        most = v > most ? v : most;
        memcpy(p, &v, size);
    }
    *greatest = most;
    return p;
}

/* unpack_varints(data, starts, lengths, out, item_size) -> the greatest value, or None if the
 * spans do not hold exactly the well-formed varints that fill `out`. Values are cut to item_size. */
PyObject *unpack_varints(PyObject *self, PyObject *args) {
    Py_buffer data, starts, lengths, out;
    int size;
    if (!PyArg_ParseTuple(args, "y*y*y*w*i", &data, &starts, &lengths, &out, &size)) return NULL;
    int ok = starts.len == lengths.len && (size == 4 || size == 8) && out.len % size == 0;
    uint8_t *p = out.buf, *full = p + out.len;
    uint64_t greatest = 0;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *base = data.buf;
    for (int64_t i = 0; ok && i < starts.len / 8; i++) {
        int64_t start = item(&starts, i), length = item(&lengths, i);
        if (!(ok = inside(start, length, data.len))) break;
        Span s = {base + start, base + start + length};
        p = size == 4 ? unpack_span(s, p, full, 4, &greatest)
                      : unpack_span(s, p, full, 8, &greatest);
        ok = p != NULL;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    PyBuffer_Release(&starts);
    PyBuffer_Release(&lengths);
    PyBuffer_Release(&out);
    return ok && p == full ? PyLong_FromUnsignedLongLong(greatest) : Py_NewRef(Py_None);
}
